"""The record of approvals. Each names one spec, and a plan starts running only by spending them here."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from bot.approvals import stops
from bot.approvals.rights import Actor
from bot.bus import questions
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.plans import ledger
from bot.plans.format.plan import State
from bot.plans.listing import PlanRecord
from bot.store import audit, settings
from bot.store.schema import Tx
from bot.store.tables import approvals

CARD = "plan"  # the kind of every question that can approve a plan
CARDS_KEPT = 3


def has_seen(tx: Tx, actor: Actor, plan: PlanRecord, *digests: str) -> bool:
    """Whether this very spec was put before this person: here, or where they wrote or approved it."""
    if ledger.last_shown(tx, plan.slug) != plan.revision:
        return False
    if card := questions.newest(tx, actor.address, CARD, plan.slug):
        return card.subject["digest"] in digests
    # Its writer saw the revision's first card, and not what may have changed in the config since.
    first = next((each for each in _shown(tx, plan.slug) if each["revision"] == plan.revision), vars(plan))
    writer = audit.last_person(tx, plan.slug, ("created", "revised")) if first["digest"] in digests else None
    return actor.person.id in (writer, *approvers(tx, plan, *digests))


def note_shown(tx: Tx, plan: PlanRecord, digest: str, covered: dict[str, str]) -> None:
    """Keep what a card covered besides its text, so that a later one can show the difference."""
    ledger.mark_shown(tx, plan.slug, plan.digest)
    earlier = _shown(tx, plan.slug)
    first = [each for each in earlier if each["revision"] == plan.revision][:1]
    shown = {"revision": plan.revision, "digest": digest, "covered": covered}
    recent = [each for each in earlier[-CARDS_KEPT:] if each not in (*first, shown)]
    settings.put(tx, f"shown:{plan.slug}", [*first, *recent, shown])


def covered_before(tx: Tx, slug: str, digest: str | None) -> dict[str, str] | None:
    """What the card with this digest covered, or without one the plan's last card."""
    return next((each["covered"] for each in reversed(_shown(tx, slug)) if digest in (None, each["digest"])), None)


def approve(tx: Tx, actor: Actor, plan: PlanRecord, *digests: str) -> None:
    if not has_seen(tx, actor, plan, *digests):
        raise Problem("plans.not_shown", slug=plan.slug)
    if actor.person.id not in approvers(tx, plan, *digests):
        _add(tx, plan, digests[0], actor.person.id, actor.address.key, actor.received_at)
    ledger.move(tx, plan, State.APPROVED)


def drop_stopped(tx: Tx, slug: str) -> None:
    """The first of two approvals is half of a go-ahead, so a stop covers it."""
    for row in tx.execute(select(approvals).filter_by(slug=slug, usable=True)).all():
        if stops.covers(tx, Address.parse(row.conversation), slug, row.at, row.at):
            tx.execute(approvals.update().filter_by(id=row.id).values(usable=False))


def approvers(tx: Tx, plan: PlanRecord, *digests: str) -> list[str]:
    """Who has approved this spec of the present revision, with no run on that approval yet."""
    query = select(approvals.c.person).filter_by(slug=plan.slug, revision=plan.revision, usable=True)
    return list(tx.scalars(query.where(approvals.c.digest.in_(digests)).order_by(approvals.c.id)))


def places_of_others(tx: Tx, slug: str, revision: int, person: str) -> list[Address]:
    """The chats in which other people have approved this revision."""
    query = select(approvals.c.conversation).filter_by(slug=slug, revision=revision).where(approvals.c.person != person)
    places = [Address.parse(key) for key in tx.scalars(query) if key]
    return [place for place in places if place.route == place.platform]


def reject(tx: Tx, plan: PlanRecord, person: str) -> None:
    if plan.state is State.REJECTED:
        return
    ledger.require(plan, State.PENDING, State.APPROVED)
    _use_up(tx, plan)
    ledger.log(tx, "rejected", plan, person=person)
    ledger.move(tx, plan, State.REJECTED)


def spend(tx: Tx, plan: PlanRecord, people: Sequence[str], needed: int, hosts: set[str]) -> None:
    """Start a run on the approvals of these people, and use up all that there are."""
    if not people:
        raise Problem("plans.not_approved", slug=plan.slug)
    if len(people) < needed:
        raise Problem("plans.more_approvers", slug=plan.slug, count=needed - len(people))
    _use_up(tx, plan)
    ledger.move(tx, plan, State.RUNNING)
    ledger.log(tx, "run_started", plan, person=people[-1], approvers=people, hosts=sorted(hosts))


def resume(tx: Tx, plan: PlanRecord, digest: str, people: Sequence[str], hosts: set[str]) -> None:
    """Go on with an unfinished run. Asking for that is itself an approval of the same spec."""
    ledger.require(plan, State.FAILED, State.STOPPED, State.INTERRUPTED)
    for person in people:
        _add(tx, plan, digest, person, "", time.time(), resumes=plan.state)
    spend(tx, plan, people, 1, hosts)


def _shown(tx: Tx, slug: str) -> list[dict[str, Any]]:
    return list(settings.get(tx, f"shown:{slug}", []))


def _add(tx: Tx, plan: PlanRecord, digest: str, person: str, conversation: str, at: float, **details: str) -> None:
    approved = {"slug": plan.slug, "revision": plan.revision, "digest": digest}
    given = {"person": person, "conversation": conversation}
    tx.execute(approvals.insert(), {**approved, **given, "at": at, "usable": True})
    ledger.log(tx, "approved", plan, **given, **details)


def _use_up(tx: Tx, plan: PlanRecord) -> None:
    tx.execute(approvals.update().filter_by(slug=plan.slug, usable=True).values(usable=False))
