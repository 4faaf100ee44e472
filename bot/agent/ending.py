"""Saving a turn's progress, and ending it: when it is done, or at a limit on rounds, budgets or loops."""

from bot.agent.guided import MOST_ROUNDS
from bot.bus import jobs, outbox, subagents
from bot.bus.jobs import Job
from bot.config.schema import Config, Limits
from bot.domain.chat import File
from bot.domain.problem import Problem
from bot.domain.turn import Turn
from bot.domain.work import FilePlan, Investigated, StepTurnEnded, Work
from bot.i18n.texts import Texts
from bot.store import conversations, spending
from bot.store.schema import Tx
from bot.store.transcripts import Transcript

LONGEST_REPLY = 16_000  # four full messages; more reads better as a file
MOST_STUMBLES = 3
MOST_REPEATS = 5
MOST_STALE = 6
MOST_ATTEMPTS = 25


class Stopped(Exception):
    """A person stopped the turn."""


def checkpoint(tx: Tx, job: Job, turn: Turn) -> None:
    if jobs.hold(tx, job):
        raise Stopped
    jobs.note(tx, job, turn)


def end(tx: Tx, job: Job, turn: Turn, text: str = "", *, ok: bool = True, then: Work | None = None) -> None:
    """`text` goes to whoever the turn works for: the person, or a subagent's parent."""
    if turn.incident:
        then = Investigated(turn.incident, turn.subagent, text, ok, then if isinstance(then, FilePlan) else None)
    elif turn.subagent:
        subagents.report(tx, turn.address, turn.subagent, text, ok=ok, person=turn.person)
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


def enforce_limits(tx: Tx, job: Job, turn: Turn, transcript: Transcript, config: Config, *, small: bool) -> None:
    """Raises a Problem that says why the model may not be asked again."""
    limits = config.limits
    if turn.stumbles >= MOST_STUMBLES:
        raise Problem("agent.stumbled", count=turn.stumbles)
    if _goes_in_circles(turn.recent):
        raise Problem("agent.looping", tool=_last_calls(transcript))
    if turn.rounds >= (MOST_ROUNDS if small else limits.subagent_rounds if turn.subagent else limits.rounds):
        raise Problem("agent.out_of_rounds", rounds=turn.rounds, tool=_last_calls(transcript))
    if job.attempts > MOST_ATTEMPTS:
        raise Problem("agent.keeps_crashing")
    on_task, today = spending.tokens_used(tx, turn.task, turn.person)
    if on_task >= limits.task_tokens:
        raise Problem("agent.task_budget", limit=limits.task_tokens)
    if not turn.person and spending.unattended_last_hour(tx) >= config.alerts.tokens_per_hour:
        raise Problem("alerts.token_cap", limit=config.alerts.tokens_per_hour)
    enforce_daily_cap(today, limits)


def enforce_daily_cap(tokens: int, limits: Limits) -> None:
    if tokens >= limits.daily_tokens:
        raise Problem("agent.daily_cap", limit=limits.daily_tokens)


def _goes_in_circles(calls: tuple[str, ...]) -> bool:
    """One call keeps getting the same result, or none of the last few has brought anything new."""
    earlier, last = calls[:-MOST_STALE], calls[-MOST_STALE:]
    return bool(calls) and (calls[-2 * MOST_STALE :].count(calls[-1]) >= MOST_REPEATS or set(last) <= set(earlier))


def _last_calls(transcript: Transcript) -> str:
    calls = next((message.calls for message in reversed(transcript.messages) if message.calls), ())
    return ", ".join(dict.fromkeys(call.name for call in calls))[:160]
