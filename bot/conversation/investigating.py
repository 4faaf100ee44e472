"""Answering an incident: with a runbook's card if one fits, or else with a read-only look by the model."""

import asyncio
import time
from dataclasses import dataclass, replace

from bot.alerts import briefing, caps, messages, runbooks, updates
from bot.alerts.work import ShowDigest, ShowIncident, Triage
from bot.bus import jobs, outbox
from bot.bus import subagents as subagent_bus
from bot.conversation import cards, sources
from bot.conversation.request import Request, in_transaction
from bot.conversation.sources import Filled, Source
from bot.domain.alerts import Diagnosis
from bot.domain.chat import Outbound
from bot.domain.markdown import paragraphs
from bot.domain.problem import Problem
from bot.domain.turn import Mode, Turn
from bot.domain.work import Investigated, ShowPlan, Work
from bot.i18n.texts import ENGLISH
from bot.plans import ledger
from bot.plans.change_log import ChangeLog
from bot.plans.format.parse import parse
from bot.plans.format.plan import Plan
from bot.store import conversations, incidents, subagents, transcripts
from bot.store.incidents import Incident, StoredAlert
from bot.store.schema import Tx, dump
from bot.store.subagents import State

MOST_CARDS = 3  # from runbooks, for one incident
HISTORY_PERIOD, HISTORY_CHARACTERS = "7d", 2500
DELIVERY_SECONDS = 0.5
LONGEST_ANSWER = 2500


@dataclass(frozen=True)
class _Ready:
    answer: runbooks.Answer
    filled: Filled


@in_transaction
def show(tx: Tx, request: Request, work: ShowIncident) -> None:
    if incident := incidents.get(tx, work.incident):
        updates.show(tx, request.config, incident)


@in_transaction
def show_digest(tx: Tx, request: Request, work: ShowDigest) -> None:
    updates.show_digest(tx, request.config, request.address, work.start)


async def triage(request: Request, work: Triage) -> None:
    alerts = await request.database.read(incidents.alerts_of, work.incident)
    fresh = [each for each in alerts if each.alert.firing and not each.triaged]
    ready, faults = await _from_runbooks(request, fresh)
    changes = await asyncio.to_thread(_recent_changes, request, alerts) if fresh or work.person else ""

    def settle(tx: Tx) -> None:
        incident = _with_thread(tx, request, incidents.require(tx, work.incident))
        now = [each for each in incidents.alerts_of(tx, work.incident) if each.alert.firing and not each.triaged]
        if incident is None or [each.id for each in now] != [each.id for each in fresh]:
            return jobs.become(tx, request.job, work, due=time.time() + DELIVERY_SECONDS)
        was_answered = bool(incident.investigation or incident.not_investigated or incident.plans)
        for each in now:
            incidents.put_alert(tx, replace(each, triaged=True))
        incident, answered = _offer_cards(tx, request, incidents.with_remarks(tx, incident, *faults), ready, work)
        rest = [each for each in now if each.id not in answered]
        if messages.is_investigated(tx, incident):
            incident = _pass_on(tx, incident, rest) if rest else incident
        elif (rest and not (incident.investigation or incident.not_investigated)) or (work.person and not answered):
            incident = _investigate(tx, request, incident, changes, work.person)
        elif rest and was_answered:
            incident = updates.list_in_digest(tx, incident)
        updates.refresh(tx, request.config, incident)
        return jobs.finish(tx, request.job)

    await request.database.do(settle)


async def conclude(request: Request, result: Investigated) -> None:
    filing = result.filing
    plan = await asyncio.to_thread(parse, filing.text) if filing else None

    def work(tx: Tx) -> Work | None:
        incident, slug, fault = incidents.require(tx, result.incident), "", ""
        if not subagents.advance(tx, result.subagent, (State.WORKING,), State.DONE if result.ok else State.FAILED):
            return None  # a person has stopped it
        if unread := len(transcripts.waiting_mail(tx, result.subagent)):  # alerts that joined during its last round
            read = incident.looked_at[: max(1, len(incident.looked_at) - unread)]
            incident = updates.list_in_digest(tx, incidents.change(tx, incident, looked_at=read))
        seen = tuple(number for batch in incident.looked_at for number in batch)
        try:
            if filing and plan:
                incident, slug = _file(tx, request, incident, filing.text, plan.title, filing.slug, seen)
        except Problem as problem:
            fault = request.texts.tell(problem)
        title = messages.title_of(tx, incident, request.texts, seen)
        incident, found = _findings(tx, request, incident, result, plan)
        text = paragraphs(request.texts("alerts.about", number=incident.id, title=title), found, fault)
        # With a card, that is the one notification, and its first line gives the cause.
        updates.interrupt(tx, Outbound(request.address, str(text), quiet=bool(slug)))
        updates.bring_into_view(tx, request.address, incident)
        updates.refresh(tx, request.config, incident)
        return ShowPlan(slug, unasked=True) if slug else None

    await request.commit(work)


def _findings(
    tx: Tx, request: Request, incident: Incident, result: Investigated, plan: Plan | None
) -> tuple[Incident, str]:
    """Put the diagnosis on record, and word it. Where none was reported, the model's own words stand for it."""
    texts, last_words = request.texts, request.services.masker.mask(result.text)[:LONGEST_ANSWER]
    reported, unreported = incident.reported, plan.context if plan else last_words if result.ok else ""
    found, ending = reported or (Diagnosis(unreported[:LONGEST_ANSWER]) if unreported else None), ""
    if found:
        incident = incidents.change(tx, incident, diagnosis=found, reported=None)
        incidents.log(tx, incident.id, "diagnosed", found=dump(found))
    if not result.ok:
        incidents.log(tx, incident.id, "failed")
        ending = paragraphs(texts("alerts.unfinished", number=incident.id), last_words)
    elif reported and not plan:
        ending = texts("alerts.no_plan", reason=messages.one_line(last_words, 300))
    return incident, paragraphs(messages.diagnosis(found, texts) if found else "", ending)


async def _from_runbooks(request: Request, alerts: list[StoredAlert]) -> tuple[list[_Ready], list[str]]:
    """The plans that are ready for a card, and a line for each runbook that matches but can't be used."""
    folder, ready, faults = request.chat.folder.runbooks, [], list[str]()
    for answer in (await asyncio.to_thread(runbooks.answers, folder, alerts))[:MOST_CARDS] if alerts else ():
        try:
            source = await asyncio.to_thread(Source.saved, folder, answer.runbook)
            ready.append(_Ready(answer, await sources.fill(request.chat, source, answer.values)))
        except Problem as fault:
            faults.append(request.texts("alerts.runbook_unfit", name=answer.runbook, reason=fault.phrase))
    return ready, faults


def _recent_changes(request: Request, alerts: list[StoredAlert]) -> str:
    """On the alerts' hosts and, since a cause may lie elsewhere, on all."""
    services, hosts = request.services, ",".join(dict.fromkeys(host for each in alerts for host in each.hosts))
    log = ChangeLog(services.database, services.config, services.inventory, services.masker.mask, ENGLISH)
    known = ",".join(host for host in hosts.split(",") if host in services.config.hosts)
    here = log.tell(known, HISTORY_PERIOD, HISTORY_CHARACTERS)[0] if known else ""
    return paragraphs(here, log.tell("", HISTORY_PERIOD, HISTORY_CHARACTERS // 2)[0])


def _pass_on(tx: Tx, incident: Incident, alerts: list[StoredAlert]) -> Incident:
    transcripts.post_mail(tx, incident.investigation, briefing.for_latecomers(alerts))
    return incidents.change(tx, incident, looked_at=(*incident.looked_at, tuple(each.id for each in alerts)))


def _with_thread(tx: Tx, request: Request, incident: Incident) -> Incident | None:
    """None while the message that the thread will hang under is still on its way."""
    chat, slot = incident.chat, updates.slot_of(incident)
    if incident.thread or not updates.opens_thread(request.config, chat):
        return incident
    if not (ref := outbox.reference(tx, chat, slot)):
        return None if outbox.is_waiting(tx, chat, slot) else incident
    incident, spoken = incidents.change(tx, incident, thread=ref), request.conversation
    language = {"language": spoken.language, "language_source": spoken.language_source}
    conversations.change(tx, incident.place, mode=Mode.PLAN, **language)
    return incident


def _offer_cards(
    tx: Tx, request: Request, incident: Incident, ready: list[_Ready], work: Triage
) -> tuple[Incident, set[int]]:
    answered: set[int] = set()
    for each in ready[: max(0, MOST_CARDS - len(incident.plans))]:
        if work.person or caps.may_answer(tx, request.config.alerts):
            name, filled = each.answer.runbook, each.filled
            incidents.log(tx, incident.id, "runbook", runbook=name)
            made = filled.text, filled.title, f"{name}-{incident.id}"
            incident, slug = _file(tx, request, incident, *made, each.answer.alerts)
            ledger.log(tx, "sourced", ledger.idle(tx, slug), conversation=incident.place.key, **filled.details)
            jobs.post(tx, incident.place, f"cards:{incident.id}", ShowPlan(slug, unasked=True))
            answered.update(each.answer.alerts)
    return incident, answered


def _file(
    tx: Tx, request: Request, incident: Incident, text: str, title: str, slug: str, answered: tuple[int, ...]
) -> tuple[Incident, str]:
    """Always as a new plan: an alert must not replace one that somebody is about to approve."""
    slug = cards.store_plan(tx, request.chat, text, title, slug, "", incident.author, incident.place)
    incidents.log(tx, incident.id, "planned", slug)
    return incidents.change(tx, incident, plans=incident.plans | {slug: answered}), slug


def _investigate(tx: Tx, request: Request, incident: Incident, changes: str, person: str) -> Incident:
    roster = request.services.roster
    if not roster.names or roster.get(Mode.PLAN).small:  # the trial model can't find a cause, and would file a guess
        return incidents.change(tx, incident, not_investigated="alerts.no_model")
    if not (person or caps.may_investigate(tx, request.config.alerts)):
        return incidents.change(tx, incident, not_investigated="alerts.over_cap")
    due = 0 if person else caps.next_start(tx)
    incidents.log(tx, incident.id, "asked" if person else "investigating", person=person)
    turn = Turn(incident.place, "", Mode.PLAN, person or incident.author, conversations.new_id(), incident=incident.id)
    brief, ids = (
        briefing.for_investigation(tx, incident, changes),
        tuple(each.id for each in incidents.alerts_of(tx, incident.id)),
    )
    started = subagent_bus.spawn(tx, turn, brief, Mode.PLAN, report_to_parent=False, due=due)
    return incidents.change(tx, incident, investigation=started, not_investigated="", reported=None, looked_at=(ids,))
