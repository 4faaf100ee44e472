"""Commands about what the bot keeps for a chat: notes and watches."""

from datetime import datetime

from bot.bus import jobs, watches
from bot.conversation.request import Request, in_transaction
from bot.domain.markdown import escape
from bot.domain.problem import Problem
from bot.store import notes
from bot.store.schema import Tx


def picked(ids: list[int], argument: str) -> list[int]:
    """The entry with that number in a list, or `all`."""
    choices = {str(number): [each] for number, each in enumerate(ids, 1)} | {"all": ids}
    if not choices.get(argument.lower()):
        raise Problem("chat.give_a_number")
    return choices[argument.lower()]


async def list_notes(request: Request, _argument: str) -> None:
    kept = await request.database.do(notes.listed, request.address)
    lines = [f"{number}. {escape(note.text)}" for number, note in enumerate(kept, 1)]
    await request.reply(
        "\n".join([*lines, "", request.texts("chat.notes_usage")]) if kept else request.texts("chat.no_notes")
    )


@in_transaction
def forget(tx: Tx, request: Request, argument: str) -> None:
    for note in picked([note.id for note in notes.listed(tx, request.address)], argument):
        notes.delete(tx, note)
    request.say(tx, "chat.removed")


async def list_watches(request: Request, _argument: str) -> None:
    texts, lines = request.texts, []
    for number, (job, watch) in enumerate(await request.database.do(watches.listed, request.address), 1):
        time = datetime.fromtimestamp(job.due, request.config.zone)
        lines.append(f"{number}. {texts('chat.watch_line', task=watch.task, cron=watch.cron, time=time)}")
    await request.reply("\n".join([*lines, "", texts("chat.watches_usage")]) if lines else texts("chat.no_watches"))


@in_transaction
def unwatch(tx: Tx, request: Request, argument: str) -> None:
    chosen = picked([job.id for job, _ in watches.listed(tx, request.address)], argument)
    jobs.stop(tx, chosen)
    jobs.withdraw(tx, chosen)
    request.say(tx, "chat.removed")
