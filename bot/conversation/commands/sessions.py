"""Commands about what the bot keeps for a chat: sessions, notes and watches. No other chat can reach them."""

from datetime import datetime

from bot.agent import compaction
from bot.bus import jobs, watches
from bot.conversation.commands.changes import stop_work
from bot.conversation.request import Request, in_transaction
from bot.domain.markdown import escape
from bot.domain.problem import Problem
from bot.store import conversations, notes, transcripts
from bot.store.schema import Tx
from bot.store.transcripts import Session
from bot.tools.context import Context

MOST_LISTED = 15


def _enter(tx: Tx, request: Request, session: str) -> None:
    """The mode, the language and the model belong to the conversation, and stay."""
    stop_work(tx, request, investigations=False)
    conversations.change(tx, request.address, session=session, allowed={}, yolo="", families=(), todos=())


@in_transaction
def new(tx: Tx, request: Request, _argument: str) -> None:
    _enter(tx, request, conversations.new_id())
    conversations.change(tx, request.address, plan="", plan_in_focus=False)
    request.say(tx, "chat.new_session")


async def session(request: Request, argument: str) -> None:
    if argument:
        await resume(request, argument)
        return
    texts, zone = request.texts, request.config.zone
    lines = []
    for number, each in enumerate(await request.database.read(transcripts.listed, request.address, MOST_LISTED), 1):
        key = "chat.session_current" if each.id == request.conversation.session else "chat.session_line"
        lines.append(f"{number}. {texts(key, name=each.name, time=datetime.fromtimestamp(each.created_at, zone))}")
    await request.reply("\n".join([*lines, "", texts("chat.session_usage")]) if lines else texts("chat.no_sessions"))


@in_transaction
def resume(tx: Tx, request: Request, argument: str) -> None:
    found = _find(transcripts.listed(tx, request.address), argument, request.conversation.session)
    _enter(tx, request, found.id)
    request.say(tx, "chat.resumed", name=found.name)


def _find(sessions: list[Session], wanted: str, current: str) -> Session:
    """By its number in the list or its name; with neither, the newest other one."""
    numbered = {str(number): each for number, each in enumerate(sessions, 1)}
    others = (each for each in sessions if each.id != current or wanted)
    named = (each for each in others if wanted.casefold() in each.name.casefold())
    if found := numbered.get(wanted) or next(named, None):
        return found
    raise Problem("chat.no_such_session")


@in_transaction
def fork(tx: Tx, request: Request, name: str) -> None:
    copy, original = conversations.new_id(), request.conversation.session
    _enter(tx, request, copy)
    transcripts.fork(tx, original, copy, request.address, name or request.texts.plain("chat.fork_name"))
    request.say(tx, "chat.forked")


@in_transaction
def name(tx: Tx, request: Request, wanted: str) -> None:
    if not wanted:
        raise Problem("chat.name_usage")
    transcripts.begin(tx, request.conversation.session, request.address, wanted)
    transcripts.rename(tx, request.conversation.session, " ".join(wanted.split())[:60])
    request.say(tx, "chat.named")


async def compact(request: Request, _argument: str) -> None:
    transcript = await request.database.read(transcripts.read, request.conversation.session)
    context = Context(request.services, request.new_turn(), request.conversation)
    shortened = await compaction.compact(context, transcript, hard=True)
    await request.reply(request.texts("chat.compacted" if shortened else "chat.nothing_to_compact"))


def picked(ids: list[int], argument: str) -> list[int]:
    """The entry with that number in a list, or `all`."""
    choices = {str(number): [each] for number, each in enumerate(ids, 1)} | {"all": ids}
    if not choices.get(argument.lower()):
        raise Problem("chat.give_a_number")
    return choices[argument.lower()]


async def list_notes(request: Request, _argument: str) -> None:
    kept = await request.database.read(notes.listed, request.address)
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
    for number, (job, watch) in enumerate(await request.database.read(watches.listed, request.address), 1):
        when = watches.in_words(watch, datetime.fromtimestamp(job.due, request.config.zone), texts)
        lines.append(f"{number}. {texts(f'watches.{watch.purpose}', task=watch.task)}\n   {escape(when)}")
    await request.reply("\n".join([*lines, "", texts("watches.usage")]) if lines else texts("watches.none"))


@in_transaction
def unwatch(tx: Tx, request: Request, argument: str) -> None:
    listed = watches.listed(tx, request.address)
    chosen = picked([job.id for job, _ in listed], argument)
    for task in (watch.task for job, watch in listed if job.id in chosen):
        request.chat.alerts.end_watch(tx, request.address, task, request.person.id)
    jobs.stop(tx, chosen)
    jobs.withdraw(tx, chosen)
    request.say(tx, "chat.removed")
