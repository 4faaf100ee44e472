"""Which function handles which kind of job, and what a person hears when one fails."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from bot.approvals.rights import Refused
from bot.bus import jobs, outbox
from bot.bus.jobs import Job
from bot.bus.subagents import SubagentResult
from bot.bus.watches import Watch
from bot.bus.worker import Handlers
from bot.conversation import cards, events, language, messages, schedule
from bot.conversation.request import ChatServices, Request, texts_for
from bot.domain.problem import Problem
from bot.domain.work import FilePlan, Received, ShowPlan, StepTurnEnded, Work
from bot.runs.work import OpenStepDue, Replan, RunEnded, ScheduledRun
from bot.store import audit
from bot.store.schema import Tx

log = logging.getLogger(__name__)

_EVENTS: dict[type[Work], Callable[[Request, Any], Awaitable[None]]] = {
    FilePlan: cards.file_plan,
    ShowPlan: cards.show_card,
    SubagentResult: events.subagent_reported,
    Watch: events.watch_fell_due,
    StepTurnEnded: events.step_turn_ended,
    ScheduledRun: schedule.start_scheduled,
    language.Translate: language.translate,
    OpenStepDue: events.open_step,
    RunEnded: events.run_ended,
    Replan: events.replan,
}


def handlers(chat: ChatServices) -> Handlers:
    async def handle(job: Job, work: Work) -> None:
        await _EVENTS[type(work)](await chat.request(job, work), work)

    return {Received: partial(messages.handle, chat), **dict.fromkeys(_EVENTS, handle)}


def report_failure(tx: Tx, job: Job, error: Exception) -> None:
    """No message ends in silence. A failed delivery is the exception: its apology would fail the same way."""
    if isinstance(error, Refused):
        log.warning("Refused to let %s %s %s", error.person, error.action, error.slug)
        attempt = {"person": error.person, "plan": error.slug, "action": error.action}
        audit.append(tx, "refused", conversation=job.address.key, **attempt)
    if job.lane != jobs.OUTBOX:
        problem = error if isinstance(error, Problem) else Problem("agent.crashed", kind=type(error).__name__)
        outbox.say(tx, job.address, texts_for(tx, job.address).tell(problem))
