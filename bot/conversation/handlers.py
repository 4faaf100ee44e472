"""Which function handles each job and each kind of message, and what a person hears when one fails."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from bot.alerts.work import ShowDigest, ShowIncident, Triage
from bot.approvals.rights import Refused
from bot.bus import jobs, outbox, questions
from bot.bus.jobs import Job
from bot.bus.questions import Question
from bot.bus.subagents import SubagentResult
from bot.bus.watches import Watch
from bot.bus.worker import Handlers
from bot.conversation import (
    attachments,
    buttons,
    cards,
    events,
    filling,
    investigating,
    language,
    offers,
    replies,
    schedule,
    team,
    turns,
    watching,
)
from bot.conversation.commands import registry
from bot.conversation.request import ChatServices, Request, texts_for
from bot.domain.chat import Inbound
from bot.domain.problem import Problem
from bot.domain.work import FilePlan, Investigated, OfferButton, Received, ShowPlan, StepTurnEnded, Work
from bot.runs.work import OpenStepDue, Replan, RunEnded, ScheduledRun
from bot.store import audit, subagents
from bot.store.conversations import Conversation
from bot.store.schema import Tx

log = logging.getLogger(__name__)


async def handle_message(chat: ChatServices, job: Job, inbound: Received) -> None:
    if not (person := chat.people.admit(inbound.sender)):  # removed while the message waited
        return
    conversation, waiting = await chat.services.database.do(_look, chat, inbound)
    request = Request(chat, job, conversation, person, inbound)
    if request.database.shared and (inbound.tap or inbound.attachments or registry.is_command(inbound, chat.folder)):
        for kind in ("plans", "runbooks"):  # it may name one that another worker has just written
            await chat.services.mirrors[kind].refresh()
    if job.stopped:
        key = "chat.cut_short" if inbound.begun else "chat.skipped"
        await request.reply(request.texts(key, text=inbound.text[:60] or "…"))
    elif inbound.tap:
        await buttons.answer(request, inbound)
    elif any(attachment.voice for attachment in inbound.attachments):
        await attachments.transcribe(request, inbound)
    elif not await attachments.take_plan(request, inbound):
        await _read(request, inbound, waiting)


async def _read(request: Request, inbound: Received, waiting: list[Question]) -> None:
    latest = next((each for each in waiting if each.latest), None)
    asked = None if inbound.attachments else turns.value_among(waiting, request)
    if asked and not registry.is_command(inbound, request.chat.folder):  # so that a "yes" is no go-ahead
        await filling.answer(request, asked, inbound.text)
        return
    if inbound.attachments:
        request = replace(request, attached=await attachments.read(request, inbound))
    if await registry.obey(request, inbound):
        return
    if not inbound.attachments and await replies.answer(request, inbound.text, latest):
        return
    await request.commit(lambda tx: turns.begin(tx, request, inbound.for_model))


def _look(tx: Tx, chat: ChatServices, inbound: Inbound) -> tuple[Conversation, list[Question]]:
    conversation = language.follow(tx, inbound, chat)
    return conversation, questions.unanswered(tx, inbound.address)


_EVENTS: dict[type[Work], Callable[[Request, Any], Awaitable[None]]] = {
    FilePlan: cards.file_plan,
    ShowPlan: cards.show_card,
    OfferButton: offers.asked_by_model,
    team.AskApprover: team.bring_card,
    SubagentResult: events.subagent_reported,
    Watch: watching.fell_due,
    StepTurnEnded: events.step_turn_ended,
    ScheduledRun: schedule.start_scheduled,
    language.Translate: language.translate,
    OpenStepDue: events.open_step,
    RunEnded: events.run_ended,
    Replan: events.replan,
    Triage: investigating.triage,
    Investigated: investigating.conclude,
    ShowIncident: investigating.show,
    ShowDigest: investigating.show_digest,
}


def handlers(chat: ChatServices) -> Handlers:
    async def handle(job: Job, work: Work) -> None:
        await _EVENTS[type(work)](await chat.request(job, work), work)

    async def receive(job: Job, inbound: Received) -> None:
        try:
            await handle_message(chat, job, inbound)
        except Problem as problem:
            if not await attachments.offer_to_mend(await chat.request(job, inbound), problem):
                raise

    return {Received: receive, **dict.fromkeys(_EVENTS, handle)}


def report_failure(tx: Tx, job: Job, error: Exception) -> None:
    """No message ends in silence. A failed delivery is the exception: its apology would fail the same way."""
    if isinstance(error, Refused):
        log.warning("Refused to let %s %s %s", error.person, error.action, error.slug)
        attempt = {"person": error.person, "plan": error.slug, "action": error.action}
        audit.append(tx, "refused", conversation=job.address.key, **attempt)
    if job.holds(Investigated):  # or its incident would be under investigation for ever
        subagents.advance(tx, job.read(Investigated).subagent, subagents.UNSETTLED, subagents.State.FAILED)
    if job.lane != jobs.OUTBOX:
        problem = error if isinstance(error, Problem) else Problem("agent.crashed", kind=type(error).__name__)
        outbox.say(tx, job.address, texts_for(tx, job.address).tell(problem))
