"""Takes jobs from the queue and calls their handlers."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping

from bot.bus import jobs
from bot.bus.jobs import Job, LostClaim
from bot.bus.presence import Presence
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from bot.store.database import Database, StoreTrouble
from bot.store.schema import Tx

log = logging.getLogger(__name__)

Handler = Callable[[Job], Awaitable[None]]

POLL_SECONDS = 0.25  # only for other processes' jobs and ones that fall due; our own wake us
MOST_AT_ONCE = 2000


class Worker:
    """A handler that returns has finished its job. One that raises is reported to `on_failure`, once."""

    def __init__(
        self,
        database: Database,
        routes: Collection[str],
        handlers: Mapping[str, Handler],
        on_failure: Callable[[Tx, Job, Exception], None],
    ) -> None:
        self.presence = Presence(database)
        self.trouble: StoreTrouble | None = None
        self._database, self._routes, self._handlers, self._on_failure = database, routes, handlers, on_failure
        self._running: dict[tuple[str, str], tuple[Job, asyncio.Task[None]]] = {}
        self._ended: list[tuple[Job, BaseException | None]] = []
        self._wake = asyncio.Event()
        database.on_new_work = self._wake.set

    async def run(self) -> None:
        """Work until cancelled. Whatever is then unfinished is left for the next start."""
        try:
            while True:
                self._wake.clear()
                await self._look_for_work()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._wake.wait()
        finally:
            await self._leave()

    async def drain(self, seconds: float) -> None:
        """Give the work in hand, and what follows from it, this long to end."""
        deadline, quiet = time.monotonic() + seconds, 0
        while quiet < 2 and time.monotonic() < deadline:
            await asyncio.sleep(0.03)
            quiet = 0 if self._running or self._ended or self._wake.is_set() else quiet + 1

    async def _look_for_work(self) -> None:
        ended = list(self._ended)
        try:
            claimed, stopped = await self._database.do(self._exchange, ended, set(self._running))
        except StoreTrouble as trouble:
            if not self.trouble:
                log.error("%s", ENGLISH.tell_plain(trouble))
            self.trouble = trouble
            await asyncio.sleep(1)
            return
        self.trouble = None
        del self._ended[: len(ended)]
        for job, task in self._running.values():
            if job.id in stopped and not job.stopped and not task.cancelling():
                task.cancel()
        for job in claimed:
            self._start(job)

    def _exchange(
        self, tx: Tx, ended: list[tuple[Job, BaseException | None]], busy: set[tuple[str, str]]
    ) -> tuple[list[Job], set[int]]:
        self.presence.beat(tx)
        self._settle(tx, ended)
        if self.trouble:
            # A commit that failed on our side may have gone through, leaving claims that nobody works on.
            jobs.release_others(tx, self.presence.id, busy)
        claimed = jobs.claim(tx, self.presence.id, self._routes, busy, MOST_AT_ONCE - len(busy))
        return claimed, jobs.stopped_ids(tx, self.presence.id) if busy else set()

    def _settle(self, tx: Tx, ended: list[tuple[Job, BaseException | None]]) -> None:
        for job, error in ended:
            if isinstance(error, StoreTrouble):
                jobs.release(tx, job, due=time.time() + 1)
            elif error and not isinstance(error, Exception):
                jobs.release(tx, job)
            elif jobs.drop(tx, job) and isinstance(error, Exception):
                self._on_failure(tx, job, error)

    def _start(self, job: Job) -> None:
        lane = job.address.key, job.lane

        def ended(task: asyncio.Task[None]) -> None:
            error = asyncio.CancelledError() if task.cancelled() else task.exception()
            if isinstance(error, Exception) and not isinstance(error, Problem | LostClaim):
                log.error("A %s job failed", job.kind, exc_info=error)
            del self._running[lane]
            self._ended.append((job, error))
            self._wake.set()

        task = asyncio.create_task(self._handle(job))
        task.add_done_callback(ended)
        self._running[lane] = job, task

    async def _handle(self, job: Job) -> None:
        await self._handlers[job.kind](job)

    async def _leave(self) -> None:
        tasks = [task for _, task in self._running.values()]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=5)
        with contextlib.suppress(StoreTrouble):
            await self._database.do(self._settle, list(self._ended))
            await self._database.do(self.presence.leave)
