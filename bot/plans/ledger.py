"""Revisions, approvals and states. A plan starts running only here, and only on a person's approval of its text."""

import time
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any

from sqlalchemy import Row, func, select

from bot.domain.problem import Phrase, Problem
from bot.plans.format.characters import normalised
from bot.plans.format.plan import State
from bot.plans.record import PlanRecord as PlanRecord
from bot.plans.record import digest_of as digest_of
from bot.store import audit
from bot.store.plans import approvals, plans, revisions
from bot.store.schema import Tx

_UNFINISHED = frozenset({State.FAILED, State.STOPPED, State.INTERRUPTED})
_ENDED = _UNFINISHED | {State.DONE}
_CONCLUSIONS = {
    State.RUNNING: _ENDED,
    State.UNDONE: _ENDED,
    State.INTERRUPTED: _ENDED | {State.UNDONE},  # what became of the run may be learnt later
    State.DONE: frozenset({State.UNDONE}),
    State.FAILED: frozenset({State.UNDONE}),
    State.STOPPED: frozenset({State.UNDONE}),
}


@dataclass(frozen=True)
class Permit:
    """Leave to run this text once."""

    slug: str
    revision: int
    digest: str
    text: str
    approvers: tuple[str, ...]


_RECORDS = select(*(plans.c[field.name] for field in fields(PlanRecord)))


def get(tx: Tx, slug: str) -> PlanRecord | None:
    row = tx.execute(_RECORDS.where(plans.c.slug == slug)).first()
    return _record(row) if row else None


def find(
    tx: Tx, *, states: Collection[State] = (), conversation: str = "", author: str = "", limit: int | None = 50
) -> list[PlanRecord]:
    """Newest first."""
    query = _RECORDS.order_by(plans.c.updated_at.desc(), plans.c.slug).limit(limit)
    if states:
        query = query.where(plans.c.state.in_([str(state) for state in states]))
    if conversation:
        query = query.where(plans.c.conversation == conversation)
    if author:
        query = query.where(plans.c.author == author)
    return [_record(row) for row in tx.execute(query)]


def text_of(tx: Tx, slug: str, revision: int) -> str:
    text: str | None = tx.scalar(select(revisions.c.text).filter_by(slug=slug, revision=revision))
    if text is None:
        raise Problem("plans.unknown", slug=slug)
    return text


def record(tx: Tx, slug: str, text: str, title: str, *, author: str = "", conversation: str = "") -> PlanRecord:
    """Note the file's present text. A change makes a new revision, which nobody has seen or approved."""
    known, digest, now = get(tx, slug), digest_of(text), time.time()
    if known is None:
        plan = PlanRecord(slug, title, State.PENDING, 1, digest, author, conversation, now)
        tx.execute(plans.insert(), {**vars(plan), "state": plan.state.value})
    elif known.digest == digest:
        return known
    elif known.state is State.RUNNING:
        raise Problem("plans.changed_while_running", slug=slug)
    else:
        _use_up_approvals(tx, slug)
        place = conversation or known.conversation
        plan = _move(
            tx, known, State.PENDING, title=title, revision=known.revision + 1, digest=digest, conversation=place
        )
    revision = {"slug": slug, "revision": plan.revision, "digest": digest, "text": normalised(text), "created_at": now}
    tx.execute(revisions.insert(), revision)
    _log(tx, "revised" if known else "created", plan, person=author, conversation=conversation)
    return plan


def mark_shown(tx: Tx, slug: str, digest: str) -> None:
    revision = tx.scalar(select(func.max(revisions.c.revision)).filter_by(slug=slug, digest=digest))
    if revision and revision > (last_shown(tx, slug) or 0):
        tx.execute(plans.update().filter_by(slug=slug).values(shown_revision=revision))


def last_shown(tx: Tx, slug: str) -> int | None:
    """The revision last seen on a card."""
    revision: int | None = tx.scalar(select(plans.c.shown_revision).filter_by(slug=slug))
    return revision


def approve(tx: Tx, slug: str, digest: str, person: str, conversation: str) -> PlanRecord:
    plan = _idle(tx, slug, digest)
    if last_shown(tx, slug) != plan.revision:
        raise Problem("plans.not_shown", slug=slug)
    if person not in approvers(tx, slug):
        _add_approval(tx, plan, person, conversation)
    return _move(tx, plan, State.APPROVED)


def approvers(tx: Tx, slug: str) -> tuple[str, ...]:
    """Who has approved the present text, with no run on that approval yet."""
    present = (plans.c.slug == approvals.c.slug) & (plans.c.revision == approvals.c.revision)
    query = select(approvals.c.person).join(plans, present).where(approvals.c.slug == slug, approvals.c.usable)
    return tuple(tx.scalars(query.order_by(approvals.c.id)))


def reject(tx: Tx, slug: str, person: str) -> PlanRecord:
    plan = _idle(tx, slug)
    if plan.state is State.REJECTED:
        return plan
    if plan.state not in (State.PENDING, State.APPROVED):
        raise _wrong_state(plan)
    _use_up_approvals(tx, slug)
    _log(tx, "rejected", plan, person=person)
    return _move(tx, plan, State.REJECTED)


def spend(tx: Tx, slug: str, digest: str, *, needed: int = 1) -> Permit:
    """Start a run on the approvals of `needed` different people, and use them up."""
    plan, people = _idle(tx, slug, digest), approvers(tx, slug)
    if not people:
        raise Problem("plans.not_approved", slug=slug)
    if len(people) < needed:
        raise Problem("plans.more_approvers", slug=slug, count=needed - len(people))
    _use_up_approvals(tx, slug)
    tx.execute(plans.update().filter_by(slug=slug).values(run_revision=plan.revision))
    _move(tx, plan, State.RUNNING)
    _log(tx, "run_started", plan, person=people[-1], approvers=people)
    return Permit(slug, plan.revision, digest, text_of(tx, slug, plan.revision), people)


def resume(tx: Tx, slug: str, digest: str, person: str) -> Permit:
    """Go on with an unfinished run. Asking for that is itself an approval of the same text."""
    plan = _idle(tx, slug, digest)
    if plan.state not in _UNFINISHED:
        raise _wrong_state(plan)
    _add_approval(tx, plan, person, "", resumes=plan.state)
    return spend(tx, slug, digest)


def conclude(tx: Tx, slug: str, revision: int, state: State) -> PlanRecord:
    """Record how a run ended, or that it was undone or redone. A plan that has moved on since keeps its state."""
    plan = _known(tx, slug)
    last_run = tx.scalar(select(plans.c.run_revision).filter_by(slug=slug)) or 0
    if state not in _ENDED | {State.UNDONE} or revision > last_run:
        raise _wrong_state(plan)
    moved_on = revision != plan.revision or plan.state not in _CONCLUSIONS
    if not moved_on and state == plan.state:
        return plan
    if not moved_on and state not in _CONCLUSIONS[plan.state]:
        raise _wrong_state(plan)
    event = "undone" if state == State.UNDONE else "redone" if plan.state is State.UNDONE else "run_ended"
    audit.append(tx, event, plan=slug, revision=revision, state=state)
    return plan if moved_on else _move(tx, plan, state)


def _known(tx: Tx, slug: str) -> PlanRecord:
    if plan := get(tx, slug):
        return plan
    raise Problem("plans.unknown", slug=slug)


def _idle(tx: Tx, slug: str, digest: str | None = None) -> PlanRecord:
    plan = _known(tx, slug)
    if plan.state is State.RUNNING:
        raise Problem("plans.already_running", slug=slug)
    if digest is not None and digest != plan.digest:
        raise Problem("plans.changed", slug=slug)
    return plan


def _add_approval(tx: Tx, plan: PlanRecord, person: str, conversation: str, **details: Any) -> None:
    if not person:
        raise Problem("plans.not_approved", slug=plan.slug)
    text = {"slug": plan.slug, "revision": plan.revision, "digest": plan.digest}
    given = {"person": person, "conversation": conversation}
    tx.execute(approvals.insert(), {**text, **given, "at": time.time(), "usable": True})
    _log(tx, "approved", plan, **given, **details)


def _use_up_approvals(tx: Tx, slug: str) -> None:
    tx.execute(approvals.update().filter_by(slug=slug, usable=True).values(usable=False))


def _move(tx: Tx, plan: PlanRecord, state: State, **changes: Any) -> PlanRecord:
    changes["updated_at"] = time.time()
    tx.execute(plans.update().filter_by(slug=plan.slug).values(state=str(state), **changes))
    return replace(plan, state=State(state), **changes)


def _log(tx: Tx, event: str, plan: PlanRecord, **details: Any) -> None:
    audit.append(tx, event, plan=plan.slug, revision=plan.revision, digest=plan.digest, **details)


def _wrong_state(plan: PlanRecord) -> Problem:
    return Problem("plans.wrong_state", slug=plan.slug, state=Phrase(f"plans.state_{plan.state}"))


def _record(row: Row[Any]) -> PlanRecord:
    columns: dict[str, Any] = {**row._asdict(), "state": State(row.state)}
    return PlanRecord(**columns)
