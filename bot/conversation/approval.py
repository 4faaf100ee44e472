"""A person's decision on a plan: what the chat must show or confirm first, and what it says afterwards."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from bot.alerts import updates
from bot.approvals.record import CARD, has_seen
from bot.bus import jobs, outbox, questions
from bot.bus.questions import Choice, Question
from bot.conversation import cards, team
from bot.conversation.cards import OnDisk, read_plan
from bot.conversation.request import Request
from bot.domain.chat import Address
from bot.domain.turn import Mode
from bot.domain.work import ShowPlan, Work
from bot.plans import ledger
from bot.plans.format.plan import State
from bot.plans.ledger import WAITING, PlanRecord
from bot.runs import journal
from bot.runs.spec import Spec
from bot.store import conversations, incidents, transcripts
from bot.store.schema import Tx

CLOCK_SKEW_SECONDS = 5
RUNNING = "was approved, and code is running it"


class Wish(Enum):
    RUN = auto()
    REVIEW = auto()  # run, asking before each step
    ORCHESTRATE = auto()  # run, with open steps going to subagents
    SCHEDULE = auto()
    SAVE = auto()
    ASSENT = auto()  # a bare yes: approve, then ask whether to run
    REJECT = auto()


@dataclass(frozen=True)
class Decision:
    wish: Wish
    tapped: Question | None = None
    sure: bool = True  # False where a model or a guess read the words: then only a button can follow
    at: float = 0
    words: str = ""  # those whose meaning was guessed, as the model would get them


async def decide(request: Request, slug: str, decision: Decision) -> None:
    if decision.wish is Wish.REJECT and decision.sure:
        await request.commit(lambda tx: _reject(tx, request, slug))
    else:
        found = await read_plan(request.chat, slug)
        await request.commit(lambda tx: _approve(tx, request, found, decision))


def was_seen(tx: Tx, request: Request, question: Question) -> bool:
    """Words typed before a question reached the chat are no answer to it."""
    sent = outbox.sent_at(tx, request.address, question.slot)
    typed = request.inbound.sent_at + CLOCK_SKEW_SECONDS if request.inbound else 0
    return sent is not None and sent <= min(request.job.created_at, typed)


def _approve(tx: Tx, request: Request, found: OnDisk, decision: Decision) -> Work | None:
    record, runs, slug = found.record(tx), request.chat.runs, found.spec.slug
    if decision.wish is Wish.REJECT:
        _confirm(tx, request, record, found.spec, decision)
        return None
    if _passed_to_approvers(tx, request, record, found.spec, decision):
        return None
    runs.require_approver(tx, request.actor, found.spec)
    if record.state is State.RUNNING:
        if not runs.adopt(tx, slug, request.address):
            request.say(tx, "chat.already_started", slug=slug)
        return None
    shown = decision.tapped or questions.newest(tx, request.address, CARD, slug)
    if shown and shown.subject["digest"] not in found.spec.digests:
        return ShowPlan(slug, "chat.changed_since")
    if not has_seen(tx, request.actor, record, *found.spec.digests):
        return ShowPlan(slug, "chat.changed_since" if record.revision > 1 else "chat.see_it_first")
    if record.state not in WAITING and not (shown and shown.answer is None):
        return ShowPlan(slug)
    typed_too_early = shown and not decision.tapped and shown.answer is None and not was_seen(tx, request, shown)
    if not (decision.sure and request.firsthand) or typed_too_early:
        _confirm(tx, request, record, found.spec, decision)
    elif runs.approve(tx, request.actor, found.spec):
        _carry_out(tx, request, record, found.spec, decision)
    else:
        sent = team.ask_approvers(tx, request, record, "chat.be_second", decision.at, second=True)
        text = request.texts("chat.second_books" if decision.at else "chat.second_approver", slug=slug)
        outbox.say(tx, request.address, f"{text} {sent}".strip())
        release(tx, request, record, "has one of the two approvals that it needs")
    return None


def _passed_to_approvers(tx: Tx, request: Request, record: PlanRecord, spec: Spec, decision: Decision) -> bool:
    """An author who may not approve asks those who may. So does whoever is first at an alert's card."""
    person, second = request.person, request.rights.needed(spec.hosts) > 1
    may_approve = request.chat.people.may_approve(person, record.author, second=second)
    if (
        may_approve
        or not (person.id == record.author or incidents.of_plan(tx, record.slug))
        or record.state not in WAITING
    ):
        return False
    if not (request.firsthand and decision.sure):
        _confirm(tx, request, record, spec, decision)
        return True
    if sent := team.ask_approvers(tx, request, record, "chat.please_approve", decision.at, second=second):
        outbox.say(tx, request.address, f"{request.texts('chat.needs_an_approver')} {sent}")
    return bool(sent)


def _carry_out(tx: Tx, request: Request, record: PlanRecord, spec: Spec, decision: Decision) -> None:
    slug, texts, wish, runs = record.slug, request.texts, decision.wish, request.chat.runs
    if wish is Wish.ASSENT:
        cards.ask(tx, request, record, spec, "run_now", texts("chat.run_now"), cards.run_or_save(texts))
    elif wish is Wish.SAVE:
        cards.close_questions(tx, request, spec, "save")
        saved = "chat.saved_again" if journal.has_run(tx, slug) else "chat.saved"
        request.say(tx, "chat.schedule_cancelled" if runs.hold_back(tx, request.actor, slug) else saved, slug=slug)
        release(tx, request, record, "was approved and saved for later; nothing ran")
        team.tell_others(tx, request, record, "chat.saved_by")
    elif wish is Wish.SCHEDULE:
        runs.schedule(tx, request.actor, spec, decision.at)
        request.say(tx, "chat.scheduled", slug=slug, time=datetime.fromtimestamp(decision.at, request.config.zone))
        release(tx, request, record, "was approved and scheduled")
        team.tell_others(tx, request, record, "chat.scheduled_by")
    else:
        conversations.change(tx, request.address, orchestrated=slug if wish is Wish.ORCHESTRATE else "")
        runs.start(tx, request.actor, spec, review=wish is Wish.REVIEW)
        release(tx, request, record, RUNNING)
        team.tell_others(tx, request, record, "chat.started_by", quietly=True)


def _confirm(tx: Tx, request: Request, record: PlanRecord, spec: Spec, decision: Decision) -> None:
    texts, choices, form = request.texts, cards.run_or_save(request.texts), "confirm"
    text: str = texts("chat.confirm", slug=record.slug, revision=record.revision)
    text = texts("chat.confirm_guess", slug=record.slug) if decision.words else text
    if decision.wish is Wish.SCHEDULE:
        time = datetime.fromtimestamp(decision.at, request.config.zone)
        text = texts("chat.confirm_time", slug=record.slug, revision=record.revision, time=time)
        choices[0] = Choice("schedule", texts.plain("chat.button_schedule"), "primary")
    elif decision.wish is Wish.SAVE:
        text, choices = texts("chat.confirm_save", slug=record.slug, revision=record.revision), choices[1:]
        form = "save"
    elif decision.wish is Wish.REJECT:
        text, form = texts("chat.confirm_reject", slug=record.slug), "reject"
        choices = [Choice("reject", texts.plain("chat.button_reject"), "danger")]
    for booked in (job for job in jobs.waiting(tx, lane=f"later:{record.slug}") if not job.stopped):
        text += " " + texts("chat.still_booked", time=datetime.fromtimestamp(booked.due, request.config.zone))
    choices += [Choice("else", texts.plain("runs.choice_else"))] if decision.words else []
    cards.ask(tx, request, record, spec, form, text, choices, at=decision.at, words=decision.words)


def _reject(tx: Tx, request: Request, slug: str) -> None:
    record = ledger.get(tx, slug) or ledger.record(tx, slug, request.chat.folder.read(slug), slug)
    request.chat.runs.reject(tx, request.actor, slug)
    request.say(tx, "chat.rejected_again" if journal.has_run(tx, slug) else "chat.rejected", slug=slug)
    release(tx, request, record, "was rejected")
    team.tell_others(tx, request, record, "chat.rejected_by")


def release(tx: Tx, request: Request, record: PlanRecord, news: str) -> None:
    """Give back the earlier mode wherever this plan was holding Plan mode, and let the model there know."""
    for address in {request.address, Address.parse(record.conversation or request.address.key)}:
        conversation = conversations.get(tx, address)
        transcripts.post_mail(tx, conversation.session, f"[The plan {record.slug} {news}.]")
        if conversation.held_by == record.slug and conversation.mode is Mode.PLAN and conversation.earlier_mode:
            conversations.change(tx, address, mode=conversation.earlier_mode, earlier_mode=None, awaiting_task=False)
    updates.refresh_for_plan(tx, request.config, record.slug)
    here = conversations.get(tx, request.address)
    still_planning = here.earlier_mode is not None
    plan = here.held_by if still_planning else record.slug
    conversations.change(tx, request.address, plan=plan, plan_in_focus=not still_planning)
