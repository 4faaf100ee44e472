"""What ends a turn that would otherwise go on: rounds, budgets, loops, and replies that never arrive whole."""

from bot.agent.guided import MOST_ROUNDS
from bot.bus.jobs import Job
from bot.config.schema import Limits
from bot.domain.problem import Problem
from bot.domain.turn import Turn
from bot.store import spending
from bot.store.schema import Tx
from bot.store.transcripts import Transcript

MOST_STUMBLES = 3
MOST_REPEATS = 5
MOST_ATTEMPTS = 25


def enforce(tx: Tx, job: Job, turn: Turn, transcript: Transcript, limits: Limits, *, small: bool) -> None:
    """Raises a Problem that says why the model may not be asked again."""
    if turn.stumbles >= MOST_STUMBLES:
        raise Problem("agent.stumbled", count=turn.stumbles)
    if turn.recent and turn.recent.count(turn.recent[-1]) >= MOST_REPEATS:
        raise Problem("agent.looping", tool=_last_calls(transcript))
    if turn.rounds >= (MOST_ROUNDS if small else limits.subagent_rounds if turn.subagent else limits.rounds):
        raise Problem("agent.out_of_rounds", rounds=turn.rounds, tool=_last_calls(transcript))
    if job.attempts > MOST_ATTEMPTS:
        raise Problem("agent.keeps_crashing")
    if spending.on_task(tx, turn.task).tokens >= limits.task_tokens:
        raise Problem("agent.task_budget", limit=limits.task_tokens)
    enforce_daily_cap(tx, turn.person, limits)


def enforce_daily_cap(tx: Tx, person: str, limits: Limits) -> None:
    if spending.today(tx, person).tokens >= limits.daily_tokens:
        raise Problem("agent.daily_cap", limit=limits.daily_tokens)


def _last_calls(transcript: Transcript) -> str:
    calls = next((message.calls for message in reversed(transcript.messages) if message.calls), ())
    return "; ".join(f"{call.name} {call.arguments}" for call in calls)[:160]
