"""Each plan's revisions, and its state: waiting, or else that of its latest run."""

import time
from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any

from sqlalchemy import Row, func, select

from bot.domain.problem import Phrase, Problem
from bot.plans.format.characters import normalised
from bot.plans.format.plan import State
from bot.plans.listing import PlanRecord as PlanRecord
from bot.plans.listing import digest_of as digest_of
from bot.store import audit, locks
from bot.store.schema import Tx
from bot.store.tables import plans, revisions

WAITING = (State.PENDING, State.APPROVED)
_RECORDS = select(*(plans.c[field.name] for field in fields(PlanRecord)))


def get(tx: Tx, slug: str) -> PlanRecord | None:
    """With the plan's lock, which also covers its revisions, approvals, cards and runs."""
    if slug:
        locks.plan(tx, slug)
    return peek(tx, slug)


def peek(tx: Tx, slug: str) -> PlanRecord | None:
    """Without the lock, so nothing may be decided by it."""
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
        place = conversation or known.conversation
        plan = move(
            tx, known, State.PENDING, title=title, revision=known.revision + 1, digest=digest, conversation=place
        )
    revision = {"slug": slug, "revision": plan.revision, "digest": digest, "text": normalised(text), "created_at": now}
    tx.execute(revisions.insert(), revision)
    log(tx, "revised" if known else "created", plan, person=author, conversation=conversation)
    return plan


def mark_shown(tx: Tx, slug: str, digest: str) -> None:
    revision = tx.scalar(select(func.max(revisions.c.revision)).filter_by(slug=slug, digest=digest))
    if revision and revision > (last_shown(tx, slug) or 0):
        tx.execute(plans.update().filter_by(slug=slug).values(shown_revision=revision))


def last_shown(tx: Tx, slug: str) -> int | None:
    """The revision last seen on a card."""
    locks.plan(tx, slug)
    revision: int | None = tx.scalar(select(plans.c.shown_revision).filter_by(slug=slug))
    return revision


def waiting_texts(tx: Tx, also: str) -> list[tuple[str, State, str]]:
    """The slug, state and present text of the plan `also`, and then of every waiting plan."""
    present = (plans.c.slug == revisions.c.slug) & (plans.c.revision == revisions.c.revision)
    query = select(plans.c.slug, plans.c.state, revisions.c.text).join(revisions, present)
    query = query.where(plans.c.state.in_(WAITING) | (plans.c.slug == also))
    rows = tx.execute(query.order_by(plans.c.slug != also, plans.c.updated_at.desc()))
    return [(slug, State(state), text) for slug, state, text in rows]


def idle(tx: Tx, slug: str, digest: str | None = None) -> PlanRecord:
    """The plan, if it isn't running and still has that text."""
    if (plan := get(tx, slug)) is None:
        raise Problem("plans.unknown", slug=slug)
    if plan.state is State.RUNNING:
        raise Problem("plans.already_running", slug=slug)
    if digest is not None and digest != plan.digest:
        raise Problem("plans.changed", slug=slug)
    return plan


def require(plan: PlanRecord, *states: State) -> None:
    if plan.state not in states:
        raise Problem("plans.wrong_state", slug=plan.slug, state=Phrase(f"plans.state_{plan.state}"))


def conclude(tx: Tx, slug: str, revision: int, state: State) -> None:
    """Take on the state that a run or an undo has ended in. A plan that has moved on since keeps its own."""
    plan = get(tx, slug)
    if plan and plan.revision == revision and plan.state not in (*WAITING, State.REJECTED):
        move(tx, plan, state)


def author_of(tx: Tx, slug: str) -> str:
    return plan.author if (plan := get(tx, slug)) else ""


def move(tx: Tx, plan: PlanRecord, state: State, **changes: Any) -> PlanRecord:
    changes["updated_at"] = time.time()
    tx.execute(plans.update().filter_by(slug=plan.slug).values(state=str(state), **changes))
    return replace(plan, state=State(state), **changes)


def log(tx: Tx, event: str, plan: PlanRecord, **details: Any) -> None:
    audit.append(tx, event, plan=plan.slug, revision=plan.revision, digest=plan.digest, **details)


def _record(row: Row[Any]) -> PlanRecord:
    columns: dict[str, Any] = {**row._asdict(), "state": State(row.state)}
    return PlanRecord(**columns)
