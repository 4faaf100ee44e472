"""The one queue behind the inbox, the outbox, subagents, runs and schedules.

A job belongs to a lane of a conversation. A lane's jobs run one at a time, in order; lanes run side by side. A job
stays until it is finished, so after a crash its handler is called again. A handler that calls `finish` or `become` in
the transaction that stores its result therefore takes effect exactly once.
"""

import time
from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import Row, bindparam, exists, select, text

from bot.domain.chat import Address
from bot.domain.work import Work
from bot.store import locks
from bot.store.database import announce_work
from bot.store.schema import Tx, dump, load
from bot.store.tables import jobs

INBOX = "in"
OUTBOX = "out"

W = TypeVar("W", bound=Work)

acting_for: ContextVar[str] = ContextVar("acting_for", default="")  # the `person` of the job in hand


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

    def holds(self, kind: type[Work]) -> bool:
        return self.kind == kind.KIND

    def read(self, kind: type[W]) -> W:
        return load(kind, self.payload)


_earlier = jobs.alias("earlier")
_IS_HEAD = ~exists().where(
    _earlier.c.conversation == jobs.c.conversation, _earlier.c.lane == jobs.c.lane, _earlier.c.id < jobs.c.id
)
_READY = (
    select(jobs.c.id, jobs.c.conversation, jobs.c.lane, jobs.c.person, jobs.c.stopped)
    .where(jobs.c.worker.is_(None), jobs.c.due <= bindparam("now"), _IS_HEAD)
    .where(jobs.c.route.in_(bindparam("routes", expanding=True)))
    .order_by(jobs.c.id)
)
_CLAIM = (
    jobs.update()
    .where(jobs.c.id.in_(bindparam("ids", expanding=True)), jobs.c.worker.is_(None))
    .values(worker=bindparam("taker"), claims=jobs.c.claims + 1, attempts=jobs.c.attempts + 1)
    .returning(jobs)
)
_IS_HELD = (jobs.c.id == bindparam("job"), jobs.c.claims == bindparam("claim"), jobs.c.worker.is_not(None))
_INSERT = jobs.insert()
_IS_IN_PLACE = (*_IS_HELD, jobs.c.conversation == bindparam("place"))
_UPDATE = jobs.update().where(*_IS_IN_PLACE)
_FINISH = jobs.delete().where(*_IS_IN_PLACE)
_HOLD = select(jobs.c.stopped).where(*_IS_IN_PLACE)
_RELEASE = jobs.update().where(*_IS_HELD)
_DROP = jobs.delete().where(*_IS_HELD)
_PLACE = select(jobs.c.conversation).where(*_IS_HELD)
_STOPPED = select(jobs.c.id).where(jobs.c.worker == bindparam("worker"), jobs.c.stopped)
_SEE = text("INSERT INTO seen (key, at) VALUES (:key, :at) ON CONFLICT DO NOTHING RETURNING key")


def post(tx: Tx, address: Address, lane: str, work: Work, *, due: float = 0, person: str = "") -> None:
    """A job that is due later holds up its lane, so give it one of its own."""
    locks.conversation(tx, address.key)  # so that a lane's jobs are committed in the order of their ids
    place = {"route": address.route, "conversation": address.key, "lane": lane, "person": person or acting_for.get()}
    tx.execute(_INSERT, {**place, "kind": work.KIND, "payload": dump(work), "created_at": time.time(), "due": due})
    announce_work(tx)


def first_sight(tx: Tx, key: str) -> bool:
    return tx.scalar(_SEE, {"key": key, "at": time.time()}) is not None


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
    if not tx.execute(_FINISH, _in_place(job)).rowcount:
        raise LostClaim


def become(tx: Tx, job: Job, work: Work, *, due: float = 0) -> None:
    """Turn into the next stage of the work, keeping the place in the lane. The handler should then return."""
    _change(tx, job, kind=work.KIND, payload=dump(work), due=due, worker=None, attempts=0)
    announce_work(tx)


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


def stop(tx: Tx, ids: Collection[int]) -> None:
    """Cancel these jobs' handlers, on whichever worker, and call them again with `stopped` set."""
    tx.execute(jobs.update().where(jobs.c.id.in_(ids)).values(stopped=True, due=0))
    announce_work(tx)


def withdraw(tx: Tx, ids: Collection[int]) -> None:
    """Remove those of the jobs that no worker holds."""
    tx.execute(jobs.delete().where(jobs.c.id.in_(ids), jobs.c.worker.is_(None)))


def claim(
    tx: Tx,
    worker: str,
    routes: Collection[str],
    busy: Collection[tuple[str, str]],
    most: int,
    welcome: Callable[[Any], bool] = lambda row: True,
) -> list[Job]:
    locks.name(tx, "workers")
    ready = tx.execute(_READY, {"now": time.time(), "routes": list(routes)}).all()
    free = (row.id for row in ready if (row.conversation, row.lane) not in busy and welcome(row))
    if not (ids := list(islice(free, max(most, 0)))):
        return []
    return sorted(map(_job, tx.execute(_CLAIM, {"ids": ids, "taker": worker})), key=lambda job: job.id)


def drop(tx: Tx, job: Job) -> bool:
    return bool(tx.execute(_DROP, _held(job)).rowcount)


def release(tx: Tx, job: Job, due: float = 0) -> None:
    tx.execute(_RELEASE, {**_held(job), "worker": None, "due": due})


def release_others(tx: Tx, worker: str, running: Collection[int]) -> None:
    tx.execute(jobs.update().where(jobs.c.worker == worker, jobs.c.id.not_in(running)).values(worker=None))


def stopped_ids(tx: Tx, worker: str) -> set[int]:
    return set(tx.scalars(_STOPPED, {"worker": worker}))


def _change(tx: Tx, job: Job, **values: Any) -> None:
    if not tx.execute(_UPDATE, {**_in_place(job), **values}).rowcount:
        raise LostClaim


def _held(job: Job) -> dict[str, int]:
    return {"job": job.id, "claim": job.claims}


def _in_place(job: Job) -> dict[str, Any]:
    return {**_held(job), "place": job.address.key}


def _job(row: Row[Any]) -> Job:
    place = row.id, Address.parse(row.conversation), row.lane
    progress = row.claims, row.attempts, row.stopped
    return Job(*place, row.kind, row.payload, row.created_at, row.due, *progress, row.person)
