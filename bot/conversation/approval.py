"""A person's decision on a plan. This is the only place where an approval is recorded."""

import logging
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from bot.bus import jobs, outbox, questions
from bot.bus.questions import Choice, Question
from bot.conversation import cards
from bot.conversation.cards import PLAN, OnDisk, read_plan
from bot.conversation.request import Request
from bot.domain.chat import Address, Origin
from bot.domain.modes import Mode
from bot.domain.work import ShowPlan, Work
from bot.plans import ledger
from bot.plans.claims import WAITING, real_path
from bot.plans.format.plan import Command, Plan, State
from bot.plans.ledger import PlanRecord
from bot.policy.risks import named_paths
from bot.runs.work import ScheduledRun
from bot.store import audit, conversations, transcripts
from bot.store.schema import Tx

log = logging.getLogger(__name__)

CLOCK_SKEW_SECONDS = 5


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


async def decide(request: Request, slug: str, decision: Decision) -> None:
    if decision.wish is Wish.REJECT:
        await request.commit(lambda tx: _reject(tx, request, slug))
    else:
        found = await read_plan(request.chat, slug)
        await request.commit(lambda tx: _approve(tx, request, found, decision))


def may_decide(tx: Tx, request: Request, author: str, action: str, slug: str = "", *, second: bool = False) -> bool:
    """If not, the person is told, and the attempt goes on record."""
    named = request.inbound is not None and request.inbound.origin is not Origin.ANONYMOUS
    if named and request.chat.people.may_approve(request.person, author, second=second):
        return True
    refuse(tx, request, "chat.not_approver", action, slug)
    return False


def refuse(tx: Tx, request: Request, key: str, action: str, slug: str = "") -> None:
    log.warning("Refused to let %s %s %s", request.person.id, action, slug)
    audit.append(tx, "refused", person=request.person.id, plan=slug, conversation=request.address.key, action=action)
    request.say(tx, key)


def was_seen(tx: Tx, request: Request, question: Question) -> bool:
    """Words typed before a question reached the chat are no answer to it."""
    sent = outbox.sent_at(tx, request.address, question.slot)
    typed = request.inbound.sent_at + CLOCK_SKEW_SECONDS if request.inbound else 0
    return sent is not None and sent <= min(request.job.created_at, typed)


def cancel_schedule(tx: Tx, slug: str) -> bool:
    waiting = [job.id for job in jobs.waiting(tx, lane=f"later:{slug}")]
    jobs.stop(tx, waiting)  # one that has just fallen due is already a worker's
    jobs.withdraw(tx, waiting)
    return bool(waiting)


def _approve(tx: Tx, request: Request, found: OnDisk, decision: Decision) -> Work | None:
    record, needed = found.record(tx), _approvals_needed(request, found.plan)
    if not may_decide(tx, request, record.author, "approve", found.slug, second=needed > 1):
        return None
    if not request.person.owner and _steers_the_bot(request, found.plan):
        refuse(tx, request, "chat.owner_must_approve", "approve", found.slug)
        return None
    if record.state is State.RUNNING:
        if not request.chat.runner.adopt(tx, found.slug, request.address):
            request.say(tx, "chat.already_started", slug=found.slug)
        return None
    shown = decision.tapped or questions.newest(tx, request.address, PLAN, found.slug)
    if ledger.last_shown(tx, found.slug) != record.revision or (shown and shown.subject["digest"] != found.digest):
        return ShowPlan(found.slug, "chat.changed_since" if shown or record.revision > 1 else "chat.see_it_first")
    if not shown and _revised_by_another(tx, request, record):
        return ShowPlan(found.slug, "chat.changed_since")
    if record.state not in WAITING and not (shown and shown.answer is None):
        return ShowPlan(found.slug)
    typed_too_early = shown and not decision.tapped and shown.answer is None and not was_seen(tx, request, shown)
    if not (decision.sure and request.firsthand) or typed_too_early or request.job.stopped:
        _confirm(tx, request, record, decision)
        return None
    ledger.approve(tx, found.slug, found.digest, request.person.id, request.address.key)
    if len(ledger.approvers(tx, found.slug)) < needed:
        request.say(tx, "chat.second_approver", slug=found.slug)
        _release(tx, request, record, "has one of the two approvals that it needs")
    else:
        _carry_out(tx, request, record, decision)
    return None


def _revised_by_another(tx: Tx, request: Request, record: PlanRecord) -> bool:
    """Then the text that this person remembers may not be the present one."""
    if record.revision == 1 or request.person.id in ledger.approvers(tx, record.slug):
        return False
    revisions = [entry for entry in audit.entries(tx, plan=record.slug) if entry["event"] == "revised"]
    return not revisions or revisions[-1]["person"] != request.person.id


def _carry_out(tx: Tx, request: Request, record: PlanRecord, decision: Decision) -> None:
    slug, texts, wish = record.slug, request.texts, decision.wish
    if wish is Wish.ASSENT:
        cards.ask(tx, request, record, "run_now", texts("chat.run_now"), cards.run_or_save(texts))
    elif wish is Wish.SAVE:
        cards.close_questions(tx, request, slug, "save", keep_digest=record.digest)
        request.say(tx, "chat.schedule_cancelled" if cancel_schedule(tx, slug) else "chat.saved", slug=slug)
        _release(tx, request, record, "was approved and saved for later; nothing ran")
    elif wish is Wish.SCHEDULE:
        cancel_schedule(tx, slug)
        booking = ScheduledRun(slug, record.digest, request.person.id)
        jobs.post(tx, request.address, f"later:{slug}", booking, due=decision.at)
        audit.append(tx, "scheduled", person=request.person.id, plan=slug, revision=record.revision, due=decision.at)
        cards.close_questions(tx, request, slug, "schedule")
        request.say(tx, "chat.scheduled", slug=slug, time=datetime.fromtimestamp(decision.at, request.config.zone))
        _release(tx, request, record, "was approved and scheduled")
    else:
        cancel_schedule(tx, slug)
        conversations.change(tx, request.address, orchestrated=slug if wish is Wish.ORCHESTRATE else "")
        start_run(tx, request, record, review=wish is Wish.REVIEW)


def start_run(tx: Tx, request: Request, record: PlanRecord, *, review: bool = False) -> None:
    cards.close_questions(tx, request, record.slug, "run")
    runner, person = request.chat.runner, request.person.id
    runner.start(tx, record.slug, record.digest, request.address, request.texts, person, review=review)
    _release(tx, request, record, "was approved, and code is running it")


def _confirm(tx: Tx, request: Request, record: PlanRecord, decision: Decision) -> None:
    texts, choices = request.texts, cards.run_or_save(request.texts)
    text = texts("chat.confirm", slug=record.slug, revision=record.revision)
    if decision.wish is Wish.SCHEDULE:
        time = datetime.fromtimestamp(decision.at, request.config.zone)
        text = texts("chat.confirm_time", slug=record.slug, revision=record.revision, time=time)
        choices[0] = Choice("schedule", texts.plain("chat.button_schedule"), "primary")
    elif decision.wish is Wish.SAVE:
        text, choices = texts("chat.confirm_save", slug=record.slug, revision=record.revision), choices[1:]
    cards.ask(tx, request, record, "confirm", text, choices, at=decision.at)


def _reject(tx: Tx, request: Request, slug: str) -> None:
    record = ledger.get(tx, slug) or ledger.record(tx, slug, request.chat.folder.read(slug), slug)
    if record.author == request.person.id or may_decide(tx, request, record.author, "reject", slug):
        ledger.reject(tx, slug, request.person.id)
        cancel_schedule(tx, slug)
        cards.close_questions(tx, request, slug, "reject")
        request.say(tx, "chat.rejected", slug=slug)
        _release(tx, request, record, "was rejected")


def _release(tx: Tx, request: Request, record: PlanRecord, news: str) -> None:
    """Give back the earlier mode wherever this plan was holding Plan mode, and let the model there know."""
    for address in {request.address, Address.parse(record.conversation or request.address.key)}:
        conversation = conversations.get(tx, address)
        transcripts.post_mail(tx, conversation.session, f"[The plan {record.slug} {news}.]")
        if conversation.held_by == record.slug and conversation.mode is Mode.PLAN and conversation.earlier_mode:
            conversations.change(tx, address, mode=conversation.earlier_mode, earlier_mode=None, awaiting_task=False)
    here = conversations.get(tx, request.address)
    still_planning = here.earlier_mode is not None
    plan = here.held_by if still_planning else record.slug
    conversations.change(tx, request.address, plan=plan, plan_in_focus=not still_planning)


def _approvals_needed(request: Request, plan: Plan) -> int:
    hosts = [*(step.host for step in plan.steps), *(check.host for check in plan.checks)]
    return request.config.approvals_needed(hosts)


def _steers_the_bot(request: Request, plan: Plan) -> bool:
    local = [step for step in plan.steps if not step.host]
    commands = [*(step.undo for step in local), *(check.command for check in plan.checks if not check.host)]
    commands += [step.action.command for step in local if isinstance(step.action, Command)]
    paths = [step.action.path for step in local if step.action and not isinstance(step.action, Command)]
    paths += [path for command in commands if command for path in (*named_paths(command), *command.split())]
    return request.services.catalog.steered_by(real_path(request.config.workspace, path) for path in paths)
