"""Working through a model's open calls: reads side by side, changes one at a time with their intent on record."""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import replace

from bot.agent import consent, ending, gate
from bot.agent.ending import checkpoint
from bot.agent.gate import Cleared, Failure
from bot.bus import jobs, outbox
from bot.bus.jobs import Job
from bot.domain.markdown import code
from bot.domain.transcript import Message, Role, ToolCall
from bot.domain.turn import Change, Mode, Turn
from bot.domain.work import FilePlan
from bot.hosts.host import UnknownHostKey
from bot.policy.permissions import Verdict
from bot.store import audit, conversations, incidents, transcripts
from bot.store.schema import Tx
from bot.tools.context import Context
from bot.tools.tool import Result

MOST_AT_ONCE = 8
REMEMBERED_CALLS = 40
REPEATS_BEFORE_WARNING = 3

NO_WAY_IN = {
    "hosts.unreachable",
    "hosts.no_answer",
    "hosts.changed_key",
    "hosts.revoked_key",
    "hosts.password_wanted",
    "hosts.key_refused",
    "hosts.key_locked",
    "hosts.key_unusable",
    "hosts.key_needs_agent",
    "hosts.agent_refused",
    "hosts.too_many_keys",
    "hosts.no_algorithm",
}

UNKNOWN_OUTCOME = (
    "The bot was interrupted during this call, so it may or may not have taken effect. "
    "Look before you repeat it, and tell the user."
)


async def work_through(job: Job, context: Context, calls: Sequence[ToolCall]) -> Turn | None:
    """Answer the first of the calls, or the first few. Returns the turn to go on with, or None if it has ended."""
    turn, database = context.turn, context.services.database
    if turn.started:
        return await database.do(
            _record, job, context, [(calls[0], Failure(UNKNOWN_OUTCOME))], Change(calls[0].name, False)
        )
    first = await gate.examine(calls[0], context)
    if isinstance(first, Failure):
        return await database.do(_record, job, context, [(calls[0], _masked(first, context))])
    if first.ruling.verdict is Verdict.ASK and not turn.granted:
        await database.do(_pause, job, context, first)
        return None
    batch = [first, *await _companions(calls[1:], context)] if first.can_share else [first]
    if first.effect.changes:
        await database.do(_intend, job, context, first)
    outcomes = await asyncio.gather(*(gate.run(cleared, context) for cleared in batch))
    answers = [(call, _masked(outcome, context)) for call, outcome in zip(calls, outcomes, strict=False)]
    if not first.effect.changes:
        return await database.do(_record, job, context, answers)
    ok = isinstance(outcomes[0], Result) and not outcomes[0].failed
    change = Change(_description(first, context), ok, to_files=bool(first.effect.paths and not first.effect.command))
    await database.do(_add_to_history, context, first, "change", outcome="done" if ok else "failed")
    return await database.do(_record, job, context, answers, change)


async def _companions(calls: Sequence[ToolCall], context: Context) -> list[Cleared]:
    companions = []
    for call in calls[: MOST_AT_ONCE - 1]:
        cleared = await gate.examine(call, context)
        if isinstance(cleared, Failure) or not cleared.can_share:
            break
        companions.append(cleared)
    return companions


def _masked(outcome: Result | Failure, context: Context) -> Result | Failure:
    """The last guard: tools mask and cut their own output, where they know better how."""
    longest = 3 * context.characters
    text = context.services.masker.mask(outcome.text[: longest * 2]).encode(errors="replace").decode()
    return replace(outcome, text=f"{text[:longest]}\n[Cut.]" if len(text) > longest else text)


def _description(cleared: Cleared, context: Context) -> str:
    effect = cleared.effect
    action = effect.command or (context.texts.tell_plain(effect.summary) if effect.summary else cleared.tool.name)
    return f"{effect.host}: {action}" if effect.host else action


def _intend(tx: Tx, job: Job, context: Context, cleared: Cleared) -> None:
    checkpoint(tx, job, replace(context.turn, started=True, granted=False))
    _add_to_history(tx, context, cleared, "change_started", asked=context.turn.granted)
    if not context.turn.granted and (risks := consent.risks_line(cleared.effect, context.texts)):
        # No question showed it, so the flag goes into the chat by itself.
        outbox.status(tx, context.turn.address, f"{code(_description(cleared, context)[:300])}\n{risks}")


def _add_to_history(tx: Tx, context: Context, cleared: Cleared, event: str, /, **details: object) -> None:
    turn, effect = context.turn, cleared.effect
    action = context.services.masker.mask(effect.command or " ".join(effect.paths))
    about = {"person": turn.person, "conversation": turn.address.key, "host": effect.host}
    audit.append(tx, event, tool=cleared.tool.name, action=action, **about, **details)


def _pause(tx: Tx, job: Job, context: Context, cleared: Cleared) -> None:
    checkpoint(tx, job, context.turn)
    consent.ask_permission(tx, context.turn, context.texts, cleared.effect, cleared.ruling)
    jobs.finish(tx, job)


def _record(
    tx: Tx,
    job: Job,
    context: Context,
    answers: Sequence[tuple[ToolCall, Result | Failure]],
    change: Change | None = None,
) -> Turn | None:
    turn = replace(context.turn, started=False, granted=False)
    checkpoint(tx, job, turn)
    for call, outcome in answers:
        result = outcome if isinstance(outcome, Result) else Result(outcome.text, failed=True)
        if isinstance(outcome, Failure):
            _tell_person(tx, context, outcome)
        turn = _store(tx, _load(tx, turn, result.loads) if result.loads else turn, call, result)
        if change:
            _note_change(tx, turn, change)
        if result.ends_turn:
            transcripts.close_open_calls(tx, turn.session, *["Not run: the turn had already ended."] * 2)
            ending.end(tx, job, turn, then=result.then)
            return None
    if not turn.subagent and conversations.get(tx, turn.address).mode is Mode.PLAN and not turn.in_step:
        turn = replace(turn, mode=Mode.PLAN)  # entering Plan mode closes the gate at once
    checkpoint(tx, job, turn)
    return turn


def _load(tx: Tx, turn: Turn, family: str) -> Turn:
    families = tuple(sorted({*conversations.of_turn(tx, turn).families, family}))
    if turn.incident:
        return replace(turn, families=families)
    conversations.change(tx, turn.address, families=families)
    return turn


def _store(tx: Tx, turn: Turn, call: ToolCall, result: Result) -> Turn:
    text = (result.commit and result.commit(tx)) or result.text or "(empty)"
    fingerprint = hashlib.sha256(repr((call.name, call.arguments, text)).encode()).hexdigest()[:12]
    recent = (*turn.recent, fingerprint)[-REMEMBERED_CALLS:]
    if recent.count(fingerprint) >= REPEATS_BEFORE_WARNING:
        text += "\n[You have made this same call before, with the same result. Do something else, or stop and say why.]"
    transcripts.append(
        tx, turn.session, Message(Role.TOOL, text, call_id=call.id, failed=result.failed, images=result.images)
    )
    return replace(turn, recent=recent, fallback=result.then if isinstance(result.then, FilePlan) else turn.fallback)


def _tell_person(tx: Tx, context: Context, failure: Failure) -> None:
    """Trouble that only a person can mend is told by code, whatever the model makes of it."""
    address = context.turn.address
    if isinstance(failure.problem, UnknownHostKey):
        consent.ask_about_key(tx, address, context.texts, failure.problem, resume=not context.turn.incident)
        return
    if not failure.problem or failure.problem.phrase.key not in NO_WAY_IN:
        return
    if context.turn.incident:  # in its message, since a storm of dead hosts must not become one of messages
        incidents.with_remarks(tx, incidents.require(tx, context.turn.incident), context.texts.tell(failure.problem))
    elif jobs.first_sight(tx, f"{context.turn.task}:{failure.text}"):
        outbox.say(tx, address, context.texts.tell(failure.problem))


def _note_change(tx: Tx, turn: Turn, change: Change) -> None:
    step = conversations.get(tx, turn.address).open_step
    if not turn.in_step:
        conversations.change(tx, turn.address, editor=turn.person)
    elif step and step.task == turn.task:
        conversations.change(tx, turn.address, open_step=replace(step, changes=(*step.changes, change)))
