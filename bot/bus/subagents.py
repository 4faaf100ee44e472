"""Subagents on the bus. Spawning only enqueues; a result comes back through the parent's inbox, as data."""

from collections.abc import Iterable
from dataclasses import replace

from bot.bus import jobs, questions
from bot.domain.chat import Address
from bot.domain.transcript import Message, Role
from bot.domain.turn import Mode, Turn
from bot.domain.work import Work
from bot.store import subagents, transcripts
from bot.store.conversations import new_id
from bot.store.schema import Tx, dump
from bot.store.subagents import UNSETTLED, State


class SubagentResult(Work, kind="subagent_result"):
    subagent: str
    text: str
    ok: bool
    person: str = ""  # for whom it worked


def spawn(
    tx: Tx, parent: Turn, brief: str, mode: Mode, *, model: str = "", report_to_parent: bool = True, due: float = 0
) -> str:
    subagent = new_id()
    fresh = Turn(parent.address, parent.session, parent.mode, parent.person, parent.task, in_step=parent.in_step)
    origin = dump(fresh) if report_to_parent else {}
    subagents.add(tx, subagent, parent.address, parent.task, brief, mode is Mode.WRITER, origin)
    transcripts.begin(tx, subagent, None, brief)
    transcripts.append(tx, subagent, Message(Role.USER, brief))
    turn = replace(fresh, session=subagent, mode=mode, subagent=subagent, model=model, incident=parent.incident)
    resume(tx, turn, due)
    return subagent


def resume(tx: Tx, turn: Turn, due: float = 0) -> None:
    jobs.post(tx, turn.address, _lane(turn.subagent), turn, due=due)


def report(tx: Tx, address: Address, subagent: str, text: str, *, ok: bool, person: str = "") -> None:
    if subagents.advance(tx, subagent, (State.WORKING,), State.REPORTING):
        jobs.post(tx, address, jobs.INBOX, SubagentResult(subagent, text, ok, person))


def call_off(tx: Tx, address: Address, subagent: str) -> None:
    """End one subagent and tell its parent, which would otherwise wait for ever."""
    report(tx, address, subagent, "The user stopped this subagent. Don't start it again.", ok=False)
    _interrupt(tx, address, subagent)


def stop(tx: Tx, address: Address, ids: Iterable[str]) -> None:
    for subagent in ids:
        subagents.advance(tx, subagent, UNSETTLED, State.STOPPED)
        _interrupt(tx, address, subagent)


def _interrupt(tx: Tx, address: Address, subagent: str) -> None:
    jobs.stop(tx, [job.id for job in jobs.waiting(tx, address, lane=_lane(subagent))])
    for question in questions.unanswered(tx, address, topic=subagent):
        questions.close(tx, question)


def _lane(subagent: str) -> str:
    return f"subagent:{subagent}"
