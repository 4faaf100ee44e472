"""How a worker learns which jobs it may start: from the table itself on SQLite, from `engine.py` on Postgres."""

import heapq
import math
import time
from collections.abc import Collection, Generator
from contextlib import ExitStack
from typing import NamedTuple, Protocol

from sqlalchemy import bindparam, select, true, tuple_

from bot.store import engines
from bot.store.schema import Tx
from bot.store.tables import jobs

POLL_SECONDS = 0.25  # for jobs that fall due, and what other processes do unannounced

Lane = tuple[str, str]


class Offer(NamedTuple):
    """A job that is due and first in its lane. It is a worker's only once `jobs.claim` says so."""

    id: int
    conversation: str
    lane: str
    person: str
    stopped: bool
    ticket: int | None


class Lull(NamedTuple):
    """No job is offered before this time, unless the database is written to."""

    until: float
    version: engines.Version


Offers = Generator[Offer, None, None]

_FREE = select(*(jobs.c[name] for name in Offer._fields)).where(jobs.c.worker.is_(None), jobs.c.head == true())
_DUE = _FREE.add_columns(jobs.c.due).where(jobs.c.due <= bindparam("now"))
# A job that had a time goes before those that had none, or a steady backlog would keep it waiting for ever.
_DUE_ON_ROUTE = _DUE.where(jobs.c.route == bindparam("route")).order_by(jobs.c.due.desc(), jobs.c.id)
_NEXT_DUE = _FREE.with_only_columns(jobs.c.due).where(jobs.c.route == bindparam("route")).order_by(jobs.c.due).limit(1)


class Queue(Protocol):
    async def run(self) -> None:
        """What has to go on for as long as the worker works."""

    def offers(self, tx: Tx) -> Offers:
        """In the order in which to take them."""

    def answered(self, offers: Collection[Offer]) -> None:
        """These have been claimed, or found void."""

    def lull(self, tx: Tx) -> Lull | None:
        """None if it can't tell."""

    def close(self) -> None:
        """Leave the rest to other workers."""


class Embedded:
    def __init__(self, routes: Collection[str]) -> None:
        self._routes = routes

    async def run(self) -> None:
        pass

    def offers(self, tx: Tx) -> Offers:
        """Read from an index, only as far as they are asked for."""
        with ExitStack() as stack:
            searches = ({"route": route, "now": time.time()} for route in self._routes)
            found = [stack.enter_context(tx.execute(_DUE_ON_ROUTE, search)) for search in searches]
            for row in heapq.merge(*found, key=lambda row: (-row.due, row.id)):
                yield Offer(*row[:-1])

    def answered(self, offers: Collection[Offer]) -> None:
        pass

    def lull(self, tx: Tx) -> Lull | None:
        times = [due for route in self._routes for due in tx.scalars(_NEXT_DUE, {"route": route})]
        return Lull(min(times, default=math.inf), engines.version(tx))

    def close(self) -> None:
        pass


def offers_in(tx: Tx, lanes: Collection[Lane]) -> Offers:
    """For a worker that has closed its queue, and only ends what it has begun."""
    here = jobs.c.conversation.in_({key for key, _ in lanes}), tuple_(jobs.c.conversation, jobs.c.lane).in_(lanes)
    for row in tx.execute(_DUE.where(*here).order_by(jobs.c.id), {"now": time.time()}).all():
        yield Offer(*row[:-1])
