"""Saving a turn's progress, and ending it."""

from bot.bus import jobs, outbox, subagents
from bot.bus.jobs import Job
from bot.domain.chat import File
from bot.domain.turn import Turn
from bot.domain.work import StepTurnEnded, Work
from bot.i18n.texts import Texts
from bot.store import conversations
from bot.store.schema import Tx

LONGEST_REPLY = 16_000  # four full messages; more reads better as a file


class Stopped(Exception):
    """A person stopped the turn."""


def checkpoint(tx: Tx, job: Job, turn: Turn) -> None:
    if jobs.hold(tx, job):
        raise Stopped
    jobs.note(tx, job, turn)


def end(tx: Tx, job: Job, turn: Turn, text: str = "", *, ok: bool = True, then: Work | None = None) -> None:
    """`text` goes to whoever the turn works for: the person, or a subagent's parent."""
    if turn.subagent:
        subagents.report(tx, turn.address, turn.subagent, text, ok=ok)
    elif len(text) > LONGEST_REPLY:
        texts = Texts(conversations.get(tx, turn.address).language)
        outbox.say(tx, turn.address, texts("agent.long_reply"), File("reply.md", text))
    elif text:
        outbox.say(tx, turn.address, text)
    if turn.in_step and not turn.subagent:
        jobs.post(tx, turn.address, jobs.INBOX, StepTurnEnded(turn.task, text, ok))
    if then:
        jobs.become(tx, job, then)
    else:
        jobs.finish(tx, job)
