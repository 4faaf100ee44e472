"""Takes jobs from the queue, calls their handlers, and hands in what has ended."""

import asyncio
import contextlib
import contextvars
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from bot.bus import jobs, queue
from bot.bus.jobs import Claim, Job, LostClaim
from bot.bus.presence import Presence
from bot.bus.queue import Lane, Lull, Offer, Queue
from bot.bus.shares import CROWD, FairShares
from bot.domain.problem import Problem
from bot.domain.waiting import wait_until_set
from bot.domain.work import Work
from bot.i18n.texts import ENGLISH
from bot.store import locks
from bot.store.changes import TRUSTED_SECONDS
from bot.store.database import Database, StoreTrouble, announce_work, if_rolled_back, once_committed
from bot.store.schema import Tx
from bot.telemetry import logs, metrics, tracing

log = logging.getLogger(__name__)

Handlers = Mapping[type[Work], Callable[[Job, Any], Awaitable[None]]]
Ending = tuple[Job, BaseException | None]

BUSY_SECONDS = 0.01  # before another try at a conversation that a transaction had locked
RETRY_SECONDS = 1.0
STUCK_SECONDS = 60
MOST_AT_ONCE = 2000
BATCH = 100  # so that other workers get their turn at a burst


class Exchange(NamedTuple):
    settled: list[Ending]
    answered: list[Offer]
    claimed: list[Job]
    stopped: set[int]
    pause: float  # until the next one, unless something wakes the worker
    lull: Lull | None = None


class Worker:
    """A handler that returns has finished its job. One that raises is reported to `on_failure`, once."""

    def __init__(
        self,
        database: Database,
        routes: Collection[str],
        handlers: Handlers,
        on_failure: Callable[[Tx, Job, Exception], None],
    ) -> None:
        self.presence = Presence(database)
        self.trouble: StoreTrouble | None = None
        self._database, self._on_failure = database, on_failure
        self._handlers = {kind.KIND: (kind, handler) for kind, handler in handlers.items()}
        self._running: dict[Lane, tuple[Job, asyncio.Task[None]]] = {}
        self._ended: list[Ending] = []
        self._held: dict[Lane, Job] = {}  # from the claim until it is handed in; only transactions touch this
        self._left: dict[Claim, Job | None] = {}  # see `jobs.left_by_handlers`
        self._lull: Lull | None = None
        self._last_lanes: set[Lane] | None = None  # while draining, the only ones still served
        self._idle = self._leaving = False
        self._in_doubt = True  # until the database is known to agree with `_held`
        self._turned_at = time.monotonic()
        self._wake = asyncio.Event()
        database.on_new_work = self._wake.set
        self._queue: Queue = queue.Embedded(routes)
        if database.shared:
            from bot.bus.engine import Engine

            self._queue = Engine(database, routes, self.presence, self._has_room, self._wake.set)

    @property
    def stuck(self) -> bool:
        return time.monotonic() - self._turned_at > STUCK_SECONDS

    async def run(self) -> None:
        """Work until cancelled. Whatever is then unfinished is left for another worker, or the next start."""
        serving = asyncio.create_task(self._queue.run())
        soon = partial(asyncio.get_running_loop().call_soon_threadsafe, context=contextvars.copy_context())
        self._database.take_posted = partial(self._take_posted, soon)
        try:
            while True:
                self._wake.clear()
                self._idle = False
                if serving.done():
                    serving.result()
                pause = await self._look_for_work()
                self._report_trouble()
                self._turned_at, self._idle = time.monotonic(), not self._running and pause == queue.POLL_SECONDS
                await self._rest(pause)
                await asyncio.sleep(0)  # a handler that woke us is about to end: one transaction serves both
        finally:
            await self.leave(serving)

    async def drain(self, seconds: float) -> None:
        """Take up no other conversation, and give the work in hand and its replies this long to end."""
        self._last_lanes = set()
        self._queue.close()
        for job, _ in (*self._running.values(), *self._ended):
            self._keep_serving(job)
        self.presence.wanted = frozenset()
        self.presence.hurry()
        self._idle = False
        self._wake.set()
        deadline = time.monotonic() + seconds
        while (not self._idle or self._ended or self._wake.is_set()) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    async def leave(self, *others: asyncio.Task[None]) -> None:
        self._leaving = True
        tasks = [*others, *(task for _, task in self._running.values())]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=5)
        try:
            with contextlib.suppress(StoreTrouble):
                await self._database.do(self._sign_off, list(self._ended))
        finally:
            self.presence.close()

    def _has_room(self) -> bool:
        return len(self._running) < MOST_AT_ONCE

    async def _rest(self, pause: float) -> None:
        await wait_until_set(self._wake, pause)
        while (lull := self._lull) and not self._wake.is_set():
            with contextlib.suppress(StoreTrouble):  # the next look meets it too
                await self.presence.beat_if_due()
            is_over = time.time() >= lull.until or time.monotonic() - self._turned_at > TRUSTED_SECONDS
            if is_over or self._database.version() != lull.version:
                return
            await wait_until_set(self._wake, pause)

    async def _look_for_work(self) -> float:
        """Returns how long to wait before looking again."""
        self._lull = None
        try:
            await self.presence.beat_if_due()
            self._give_up_if_evicted()
            done = await self._database.do(self._exchange, self._ended[:BATCH], self._last_lanes)
        except StoreTrouble:
            self.presence.hurry()
            await asyncio.sleep(RETRY_SECONDS)
            return queue.POLL_SECONDS
        self._lull = done.lull
        self._queue.answered(done.answered)
        for ending in done.settled:
            self._ended.remove(ending)
            self._left.pop(ending[0].claim, None)
        for job, task in self._running.values():
            if job.id in done.stopped and not job.stopped and not task.cancelling():
                task.cancel()
        for job in done.claimed:
            self._start(job)
        return done.pause

    def _give_up_if_evicted(self) -> None:
        evicted, self.presence.evicted = self.presence.evicted, False
        if evicted and self._running:
            log.warning("This worker was silent for too long, so its jobs have gone to others")
            for _, task in self._running.values():
                if not task.cancelling():
                    task.cancel()

    def _exchange(self, tx: Tx, ended: list[Ending], only: set[Lane] | None) -> Exchange:
        """Hand in what has ended and take new jobs, except in conversations that are locked just now."""
        self._restore_held_if_rolled_back(tx)
        finished = {job.id for job, _ in ended if self._left.get(job.claim, job) is None}
        free = locks.free_conversations(tx, {job.address.key for job, _ in ended if job.id not in finished})
        settled = [(job, error) for job, error in ended if job.id in finished or job.address.key in free]
        kept = self._settle(tx, [(job, error) for job, error in settled if job.id not in finished])
        for job, _ in settled:
            del self._held[_lane(job)]
        if kept or self._in_doubt:
            # Nobody works on a next stage whose handler then failed, or on what a commit in doubt has claimed.
            jobs.release_others(tx, self.presence.id, [job.id for job in self._held.values()])
            self._in_doubt = False
        stopped = jobs.stopped_ids(tx, self.presence.id) if self._held else set()
        chosen = self._choose(tx, only)
        free = locks.free_conversations(tx, {offer.conversation for offer in chosen})
        answered = [offer for offer in chosen if offer.conversation in free]
        claimed = self._claim(tx, answered)
        if BATCH in (len(settled), len(answered)):
            return Exchange(settled, answered, claimed, stopped, 0)
        put_off = len(settled) < len(ended) or len(answered) < len(chosen)
        lull = None if self._held or chosen or put_off else self._queue.lull(tx)
        return Exchange(settled, answered, claimed, stopped, BUSY_SECONDS if put_off else queue.POLL_SECONDS, lull)

    def _take_posted(self, soon: Callable[..., object], tx: Tx) -> None:
        """Only while there is room for everyone. Otherwise the next exchange decides."""
        if self._in_doubt or self._leaving or self._last_lanes is not None or len(self._held) >= CROWD:
            return announce_work(tx)
        self._restore_held_if_rolled_back(tx)
        claimed = self._claim(tx, self._choose(tx, None))
        for job in claimed:
            once_committed(tx, partial(soon, self._start, job))
        return announce_work(tx) if len(claimed) == BATCH else None

    def _claim(self, tx: Tx, offers: list[Offer]) -> list[Job]:
        claimed = jobs.claim(tx, self.presence.id, offers)
        self._held |= {_lane(job): job for job in claimed}
        return claimed

    def _restore_held_if_rolled_back(self, tx: Tx) -> None:
        before = dict(self._held)

        def restore() -> None:
            self._held, self._in_doubt = before, True  # a commit that failed on our side may have gone through

        if_rolled_back(tx, restore)

    def _choose(self, tx: Tx, only: set[Lane] | None) -> list[Offer]:
        held, shares = self._held, FairShares(self._held.values())
        with contextlib.closing(self._queue.offers(tx) if only is None else queue.offers_in(tx, only)) as offers:
            welcome = (each for each in offers if (each.conversation, each.lane) not in held and shares.grant(each))
            return list(islice(welcome, min(BATCH, max(MOST_AT_ONCE - len(held), 0))))

    def _settle(self, tx: Tx, ended: list[Ending]) -> set[int]:
        """Returns the ids of those that it did not remove."""
        dropped = jobs.drop(tx, [job for job, error in ended if _outcome(error) != "cut_short"])
        for job, error in ended:
            if _outcome(error) == "cut_short":
                jobs.release(tx, job, job.due)
            elif job.id in dropped and isinstance(error, Exception):
                self._apologise(tx, job, error)
        return {job.id for job, _ in ended} - dropped

    def _apologise(self, tx: Tx, job: Job, error: Exception) -> None:
        """An apology that fails must not take the other jobs' transaction with it."""
        savepoint = tx.begin_nested()
        try:
            self._on_failure(tx, job, error)
        except Exception:
            savepoint.rollback()  # fails in turn if the database is what went wrong
            log.exception("The failure of a %s job could not be reported", job.kind)
        else:
            savepoint.commit()

    def _sign_off(self, tx: Tx, ended: list[Ending]) -> None:
        locks.conversation(tx, *(job.address.key for job, _ in ended))
        self._settle(tx, ended)
        self.presence.leave(tx)

    def _start(self, job: Job) -> None:
        if self._leaving:  # signing off frees it
            return
        lane, began = _lane(job), time.monotonic()

        def ended(task: asyncio.Task[None]) -> None:
            error = asyncio.CancelledError() if task.cancelled() else task.exception()
            metrics.count("jobs", kind=job.kind, outcome=_outcome(error))
            metrics.observe("job_seconds", time.monotonic() - began, kind=job.kind)
            del self._running[lane]
            if not error and (next_stage := self._left.get(job.claim)):
                del self._left[job.claim]
                self._start(next_stage)
            else:
                self._ended.append((job, error))
                self._wake.set()

        task = asyncio.create_task(self._handle(job))
        task.add_done_callback(ended)
        self._running[lane] = job, task
        self._keep_serving(job)

    def _keep_serving(self, job: Job) -> None:
        if self._last_lanes is not None:
            self._last_lanes |= {_lane(job), (job.address.key, jobs.OUTBOX)}

    async def _handle(self, job: Job) -> None:
        about: dict[str, str | int] = {"job": job.id, "conversation": job.address.key, "attempt": job.attempts}
        jobs.acting_for.set(job.person)
        jobs.left_by_handlers.set(self._left)
        locks.conversation_in_hand.set(job.address.key)
        logs.about.set(about)
        try:
            with tracing.span(job.kind, about):
                kind, handler = self._handlers[job.kind]
                await handler(job, job.read(kind))
        except StoreTrouble:
            await asyncio.sleep(RETRY_SECONDS)
            raise
        except (Problem, LostClaim):
            raise
        except Exception:
            log.exception("A %s job failed", job.kind)
            raise

    def _report_trouble(self) -> None:
        before, self.trouble = self.trouble, self._database.trouble
        if self.trouble and (not before or before.phrase.key != self.trouble.phrase.key):
            log.error("%s", ENGLISH.tell_plain(self.trouble))
        elif before and not self.trouble:
            log.info("The database works again")


def _lane(job: Job) -> Lane:
    return job.address.key, job.lane


def _outcome(error: BaseException | None) -> str:
    if error is None:
        return "done"
    if isinstance(error, StoreTrouble | LostClaim) or not isinstance(error, Exception):
        return "cut_short"
    return "refused" if isinstance(error, Problem) else "failed"
