"""The one queue behind the inbox, the outbox, subagents, runs and schedules.

A job belongs to a lane of a conversation. A lane's jobs run one at a time, in order; lanes run side by side. A job
stays until it is finished, so after a crash its handler is called again. A handler that calls `finish` or `become` in
the transaction that stores its result therefore takes effect exactly once.
"""

import time
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Any, TypeVar, cast

from sqlalchemy import Executable, Row, bindparam, func, select, tuple_

from bot.bus.queue import Offer
from bot.domain.chat import Address
from bot.domain.work import Work
from bot.store import locks
from bot.store.database import announce_work, offer_posted, once_committed
from bot.store.schema import Tx, dump, load
from bot.store.tables import jobs, seen

INBOX = "in"
OUTBOX = "out"

W = TypeVar("W", bound=Work)
Claim = tuple[int, int]

acting_for: ContextVar[str] = ContextVar("acting_for", default="")  # the `person` of the job in hand
# For the worker, by claim: the next stage that a handler has made of its job, or None if it has finished the job.
left_by_handlers: ContextVar["dict[Claim, Job | None] | None"] = ContextVar("left_by_handlers", default=None)


class LostClaim(Exception):
    """Another worker took the job over, thinking this one dead; or its chat has moved. It will be handled again."""


@dataclass(frozen=True)
class Job:
    id: int
    address: Address
    lane: str
    kind: str
    payload: dict[str, Any]
    created_at: float
    due: float
    claims: int
    attempts: int  # above 1: an earlier attempt was cut short
    stopped: bool  # a person stopped it; the handler is called once more, to tidy up
    person: str = ""  # whose message led to it. It decides whose turn is next, and grants nothing

    @property
    def claim(self) -> Claim:
        return self.id, self.claims

    def holds(self, kind: type[Work]) -> bool:
        return self.kind == kind.KIND

    def read(self, kind: type[W]) -> W:
        return load(kind, self.payload)


# `coalesce` keeps the database from looking through the index of all free jobs.
_CLAIM = (
    jobs.update()
    .where(jobs.c.id.in_(bindparam("ids", expanding=True)), func.coalesce(jobs.c.worker, "") == "")
    .where(func.coalesce(jobs.c.ticket, 0).in_(bindparam("tickets", expanding=True)))
    .values(worker=bindparam("taker"), claims=jobs.c.claims + 1, attempts=jobs.c.attempts + 1)
    .returning(jobs)
)
_IS_HELD = (jobs.c.id == bindparam("job"), jobs.c.claims == bindparam("claim"), jobs.c.worker.is_not(None))
_INSERT = jobs.insert()
_IS_IN_PLACE = (*_IS_HELD, jobs.c.conversation == bindparam("place"))
_UPDATE = jobs.update().where(*_IS_IN_PLACE).returning(jobs)
_FINISH = jobs.delete().where(*_IS_IN_PLACE)
_HOLD = select(jobs.c.stopped).where(*_IS_IN_PLACE).with_for_update()  # a takeover takes no other lock
_RELEASE = jobs.update().where(*_IS_HELD)
_ARE_HELD = (
    jobs.c.id.in_(bindparam("ids", expanding=True)),
    tuple_(jobs.c.id, jobs.c.claims).in_(bindparam("held", expanding=True)),
    jobs.c.worker.is_not(None),
)
_DROP = jobs.delete().where(*_ARE_HELD).returning(jobs.c.id, jobs.c.conversation)
_PLACE = select(jobs.c.conversation).where(*_IS_HELD)
_HEADS = select(jobs).where(jobs.c.conversation.in_(bindparam("keys", expanding=True)), jobs.c.head)
_HEADS = _HEADS.filter_by(lane=bindparam("lane"), kind=bindparam("kind"))
_STOPPED = select(jobs.c.id).where(jobs.c.worker == bindparam("worker"), jobs.c.stopped)


def post(tx: Tx, address: Address, lane: str, work: Work, *, due: float = 0, person: str = "") -> None:
    """A job that is due later holds up its lane, so give it one of its own."""
    locks.conversation(tx, address.key)  # so that a lane's jobs are committed in the order of their ids
    place = {"route": address.route, "conversation": address.key, "lane": lane, "person": person or acting_for.get()}
    tx.execute(_INSERT, {**place, "kind": work.KIND, "payload": dump(work), "created_at": time.time(), "due": due})
    if tx.dialect.name == "sqlite":  # on Postgres, its ticket wakes the workers
        offer_posted(tx)


def first_sight(tx: Tx, key: str) -> bool:
    return bool(first_sights(tx, [key]))


def first_sights(tx: Tx, keys: Collection[str]) -> set[str]:
    """`first_sight` for many, in one round trip."""
    rows = [{"key": key, "at": time.time()} for key in sorted(keys)]
    return set(tx.scalars(_insert_unseen(tx.dialect.name), rows)) if rows else set()


def hold(tx: Tx, job: Job) -> bool:
    """Make the transaction fail unless the job is still ours. Returns whether it has been stopped."""
    locks.conversation(tx, job.address.key)
    row = tx.execute(_HOLD, _in_place(job)).first()
    if row is None:
        raise LostClaim
    return bool(row.stopped)


def follow(tx: Tx, job: Job) -> Job:
    """The job at its present address, for a handler that can go on after its chat has moved."""
    if (key := tx.scalar(_PLACE, _held(job))) is None:
        raise LostClaim
    return replace(job, address=Address.parse(key))


def finish(tx: Tx, job: Job) -> None:
    locks.conversation(tx, job.address.key)
    if not tx.execute(_FINISH, _in_place(job)).rowcount:
        raise LostClaim
    if (left := left_by_handlers.get()) is not None:
        once_committed(tx, lambda: left.update({job.claim: None}))


def become(tx: Tx, job: Job, work: Work, *, due: float = 0) -> None:
    """Turn into the next stage of the work, keeping the place in the lane. The handler should then return."""
    stage = {"kind": work.KIND, "payload": dump(work), "due": due}
    if due or (left := left_by_handlers.get()) is None:
        _change(tx, job, **stage, attempts=0, worker=None)
    else:  # it stays with its worker, which saves a trip through the queue
        row = _change(tx, job, **stage, attempts=1, claims=job.claims + 1)
        once_committed(tx, lambda: left.update({job.claim: _job(row)}))


def note(tx: Tx, job: Job, work: Work) -> None:
    """Record progress, or the stage that the handler goes on with, for a later attempt."""
    _change(tx, job, kind=work.KIND, payload=dump(work))


def waiting(
    tx: Tx, address: Address | None = None, *, lane: str = "", kind: type[Work] | None = None, limit: int = 1000
) -> list[Job]:
    """Unfinished jobs, oldest first."""
    if address:
        locks.conversation(tx, address.key)
    wanted = {"conversation": address and address.key, "lane": lane, "kind": kind and kind.KIND}
    query = select(jobs).filter_by(**{name: value for name, value in wanted.items() if value})
    return [_job(row) for row in tx.execute(query.order_by(jobs.c.id).limit(limit))]


def heads(tx: Tx, keys: Collection[str], lane: str, kind: type[Work]) -> dict[str, Job]:
    """For each of these conversations whose lane begins with such a job, that job."""
    locks.conversation(tx, *keys)
    return {
        row.conversation: _job(row) for row in tx.execute(_HEADS, {"keys": [*keys], "lane": lane, "kind": kind.KIND})
    }


def stop(tx: Tx, ids: Collection[int]) -> None:
    """Cancel these jobs' handlers, on whichever worker, and call them again with `stopped` set."""
    _lock_conversations(tx, ids)
    tx.execute(jobs.update().where(jobs.c.id.in_(ids)).values(stopped=True, due=0))
    announce_work(tx)


def withdraw(tx: Tx, ids: Collection[int]) -> None:
    """Remove those of the jobs that no worker holds."""
    _lock_conversations(tx, ids)
    tx.execute(jobs.delete().where(jobs.c.id.in_(ids), jobs.c.worker.is_(None)))


def claim(tx: Tx, worker: str, offers: Collection[Offer]) -> list[Job]:
    """Those that no worker holds and whose tickets are not void. The caller has locked their conversations."""
    if not offers:
        return []
    wanted = {"ids": [offer.id for offer in offers], "tickets": list({offer.ticket or 0 for offer in offers})}
    return sorted(map(_job, tx.execute(_CLAIM, {**wanted, "taker": worker})), key=lambda job: job.id)


def drop(tx: Tx, ended: Collection[Job]) -> set[int]:
    """Remove those that are still ours, and return their ids. The caller has locked their conversations."""
    if not ended:
        return set()
    held = {"ids": [job.id for job in ended], "held": [job.claim for job in ended]}
    dropped = tx.execute(_DROP, held).all()
    # A chat that has moved is locked only now, so its lanes' heads are found again, as after the move.
    if moved := {row.conversation for row in dropped} - {job.address.key for job in ended}:
        locks.conversation(tx, *moved)
        tx.execute(jobs.update().where(jobs.c.conversation.in_(moved)).values(conversation=jobs.c.conversation))
    return {row.id for row in dropped}


def release(tx: Tx, job: Job, due: float = 0) -> None:
    tx.execute(_RELEASE, {**_held(job), "worker": None, "due": due})


def release_others(tx: Tx, worker: str, running: Collection[int]) -> None:
    tx.execute(jobs.update().where(jobs.c.worker == worker, jobs.c.id.not_in(running)).values(worker=None))


def stopped_ids(tx: Tx, worker: str) -> set[int]:
    return set(tx.scalars(_STOPPED, {"worker": worker}))


@cache
def _insert_unseen(dialect: str) -> Executable:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(seen)
    return cast(Executable, insert.on_conflict_do_nothing().returning(seen.c.key))


def _lock_conversations(tx: Tx, ids: Collection[int]) -> None:
    locks.conversation(tx, *tx.scalars(select(jobs.c.conversation).where(jobs.c.id.in_(ids))))


def _change(tx: Tx, job: Job, **values: Any) -> Row[Any]:
    locks.conversation(tx, job.address.key)
    if not (row := tx.execute(_UPDATE, {**_in_place(job), **values}).first()):
        raise LostClaim
    return row


def _held(job: Job) -> dict[str, int]:
    return {"job": job.id, "claim": job.claims}


def _in_place(job: Job) -> dict[str, Any]:
    return {**_held(job), "place": job.address.key}


def _job(row: Row[Any]) -> Job:
    place = row.id, Address.parse(row.conversation), row.lane
    progress = row.claims, row.attempts, row.stopped
    return Job(*place, row.kind, row.payload, row.created_at, row.due, *progress, row.person)
