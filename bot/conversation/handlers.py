"""Which function handles which kind of job, and what a person hears when one fails."""

from collections.abc import Awaitable, Callable
from functools import partial

from bot.agent.ending import STEP_TURN_ENDED
from bot.bus import jobs, outbox
from bot.bus.jobs import Job
from bot.bus.subagents import RESULT
from bot.bus.watches import WATCH
from bot.bus.worker import Handler
from bot.conversation import cards, events, language, messages, schedule
from bot.conversation.approval import SCHEDULED_RUN
from bot.conversation.inbox import MESSAGE
from bot.conversation.request import ChatServices, Request, texts_for
from bot.domain.problem import Problem
from bot.store.schema import Tx
from bot.tools.planning import FILE_PLAN, SHOW_PLAN

_EVENTS = {
    FILE_PLAN: cards.file_plan,
    SHOW_PLAN: cards.show_card,
    RESULT: events.subagent_reported,
    WATCH: events.watch_fell_due,
    STEP_TURN_ENDED: events.step_turn_ended,
    SCHEDULED_RUN: schedule.start_scheduled,
    language.TRANSLATE: language.translate,
    "open_step": events.open_step,
    "requeue": events.requeue,
    "run_ended": events.run_ended,
    "replan": events.replan,
}


def handlers(chat: ChatServices) -> dict[str, Handler]:
    async def handle(event: Callable[[Request], Awaitable[None]], job: Job) -> None:
        await event(await chat.request(job))

    return {
        MESSAGE: partial(messages.handle, chat),
        **{kind: partial(handle, event) for kind, event in _EVENTS.items()},
    }


def report_failure(tx: Tx, job: Job, error: Exception) -> None:
    """No message ends in silence. A failed delivery is the exception: its apology would fail the same way."""
    if job.lane != jobs.OUTBOX:
        problem = error if isinstance(error, Problem) else Problem("agent.crashed", kind=type(error).__name__)
        outbox.say(tx, job.address, texts_for(tx, job.address).tell(problem))
