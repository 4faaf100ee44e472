"""A watch that has fallen due, and what the chat hears of it."""

from bot.bus import jobs, watches
from bot.bus import subagents as subagent_bus
from bot.conversation import turns
from bot.conversation.request import Request
from bot.domain.turn import Mode
from bot.store.schema import Tx

ALL_CLEAR = "ALL_CLEAR"


async def fell_due(request: Request, watch: watches.Watch) -> None:
    if request.job.stopped or not request.chat.people.find(watch.person):
        return

    def work(tx: Tx) -> None:
        brief = (
            f"{watch.task}\n\nThis is a routine check. If nothing needs attention, answer exactly {ALL_CLEAR}. "
            "Otherwise tell the user, in their language and in two sentences, what is wrong, with the figures."
        )
        subagent_bus.spawn(tx, request.new_turn(), brief, Mode.READER, report_to_parent=False)
        due = watches.next_time(watch.cron, request.config.zone).timestamp()
        jobs.become(tx, request.job, watch, due=due)

    await request.database.do(work)


def tell(tx: Tx, request: Request, task: str, text: str, ok: bool) -> None:
    if not ok:
        request.say(tx, "chat.watch_failed", task=task, reason=text)
    elif text.strip(" .*`\n").splitlines()[-1:] != [ALL_CLEAR]:
        message = f"{request.texts('chat.watch_found', task=task)}\n\n{text}"
        turns.offer_planning(
            tx, request, message, "chat.button_plan_fix", f"Plan a fix for this.\n[A routine check found:]\n{text}"
        )
