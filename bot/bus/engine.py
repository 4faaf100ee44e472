"""The queue on Postgres: procrastinate, which shares tickets out among the workers when they are due, keeps the
workers' heartbeats, and tells which have fallen silent. `store/lanes.py` issues the tickets.

Its task ends once the ticket's job is claimed. From then on the claim counts, as it commits with the handler's work.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job as Ticket
from procrastinate.jobs import Notification
from procrastinate.manager import JobManager, NotificationCallback
from psycopg_pool import AsyncConnectionPool

from bot.bus import presence, queue
from bot.bus.presence import Presence
from bot.bus.queue import Offer, Offers
from bot.domain.waiting import cancel
from bot.store import lanes
from bot.store.database import Database
from bot.store.schema import Tx

RESTART_SECONDS = 0.2
CONNECT_SECONDS = 3
BACKLOG = 5000  # due tickets that are too many to sort for each fetch
COUNT_EVERY = 100  # fetches in a row that found one
MOST_OFFERS = 10_000  # those that wait for their person's share; a worker claims the rest at once
# A fetch or a finish that a crash loses only offers a job again. A cached plan would not know our routes.
SETTINGS = """
    SET synchronous_commit = off; SET plan_cache_mode = force_custom_plan; SET jit = off;
    SET enable_seqscan = off; SET enable_indexscan = {in_order}"""
_COUNT_DUE = """
    SELECT count(*) FROM (
        SELECT FROM procrastinate_jobs
        WHERE status = 'todo' AND queue_name = ANY(%(queues)s) AND (scheduled_at IS NULL OR scheduled_at <= now())
        LIMIT %(most)s
    ) AS due"""


class Declined(Exception):
    """The ticket goes back, for another worker."""


class Engine:
    def __init__(
        self,
        database: Database,
        routes: Collection[str],
        presence: Presence,
        has_room: Callable[[], bool],
        on_offer: Callable[[], None],
    ) -> None:
        self._database, self._presence = database, presence
        self._queues = [lanes.queue_name(route) for route in routes]
        self._has_room, self._on_offer = has_room, on_offer
        self._offers: dict[Offer, asyncio.Event] = {}
        self._closed = False

    async def run(self) -> None:
        """procrastinate's worker ends at the first query that fails, so it is started again. Handlers go on."""
        while True:
            if (heartbeat := self._presence.heartbeat) is not None:
                with contextlib.suppress(ConnectorException, psycopg.Error):  # our worker reports what is wrong
                    await self._serve(heartbeat)
            await asyncio.sleep(RESTART_SECONDS)

    def offers(self, tx: Tx) -> Offers:
        yield from self._offers.copy()

    def answered(self, offers: Collection[Offer]) -> None:
        for offer in offers:
            if answer := self._offers.pop(offer, None):
                answer.set()

    def lull(self, tx: Tx) -> None:
        return None

    def close(self) -> None:
        self._closed = True
        for answer in self._offers.values():
            answer.set()

    async def _serve(self, heartbeat: int) -> None:
        app = procrastinate.App(connector=procrastinate.PsycopgConnector())
        app.job_manager = manager = _Manager(app.connector, heartbeat, lambda: self._has_room() and not self._closed)
        settings = self._database.driver_settings
        pool = AsyncConnectionPool(kwargs=settings, min_size=2, timeout=CONNECT_SECONDS, check=manager.tune, open=False)
        app.task(name="offer", pass_context=True, retry=True)(self._offer)
        async with pool, app.open_async(pool):
            await manager.update_heartbeat(heartbeat)
            for ticket in await manager.list_jobs_async(worker_id=heartbeat, status="doing"):  # from before a failure
                await manager.retry_job(ticket)
            working = app.run_worker_async(
                queues=self._queues,
                concurrency=MOST_OFFERS,
                fetch_job_polling_interval=queue.POLL_SECONDS,
                update_heartbeat_interval=presence.HEARTBEAT_SECONDS,
                stalled_worker_timeout=86400,  # it would judge the others at its start, when an outage has just ended
                shutdown_graceful_timeout=0,
                install_signal_handlers=False,
            )
            tasks = [asyncio.create_task(working), asyncio.create_task(self._take_over(manager))]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                await cancel(*tasks)
                errors = [error for task in tasks if not task.cancelled() and (error := task.exception())]
            if errors:
                raise errors[0]

    async def _offer(self, context: procrastinate.JobContext, /, **job: Any) -> None:
        offer = Offer(**job, ticket=context.job.id)
        if not self._closed:
            answer = self._offers.setdefault(offer, asyncio.Event())
            self._on_offer()
            try:
                await answer.wait()
            finally:
                self._offers.pop(offer, None)
        if self._closed:
            raise Declined

    async def _take_over(self, manager: "_Manager") -> None:
        """procrastinate finds silent workers and their tickets only when asked. Returns if it has to start again."""
        steady_since = last_turn = time.monotonic()
        while manager.heartbeat == self._presence.heartbeat and not manager.in_doubt:
            stalled = await manager.get_stalled_jobs(seconds_since_heartbeat=presence.SILENT_SECONDS)
            now, grace = time.monotonic(), presence.SILENT_SECONDS / 2
            # After an outage everybody looks silent; give the others time to speak.
            if now - last_turn > grace:
                steady_since = now
            if now - steady_since > grace and await manager.prune_stalled_workers(presence.SILENT_SECONDS):
                self._presence.hurry()
            for ticket in stalled:
                await manager.retry_job(ticket)
            last_turn = now
            await asyncio.sleep(presence.HEARTBEAT_SECONDS)


class _Manager(JobManager):
    """procrastinate's queries, where our worker needs something else of them."""

    def __init__(self, connector: procrastinate.BaseConnector, heartbeat: int, is_wanted: Callable[[], bool]) -> None:
        super().__init__(connector)
        self.heartbeat, self._is_wanted = heartbeat, is_wanted
        self.in_doubt = False  # a ticket may be left in our name
        self._notified = self._in_order = False
        self._streak = 0
        self._tuned: dict[object, str] = {}

    async def tune(self, connection: psycopg.AsyncConnection[Any]) -> None:
        """Before each query. A fetch that reads tickets in order passes all that wait for a time or another route.

        So it is made to sort those that it can take, unless they are many.
        """
        wanted = SETTINGS.format(in_order=self._in_order)
        if self._tuned.get(connection) != wanted:
            await connection.set_autocommit(True)  # each query is whole by itself; BEGIN and COMMIT are round trips
            await connection.execute(wanted.encode())
            self._tuned[connection] = wanted

    async def register_worker(self) -> int:
        """`Presence` registers and unregisters, so that a restart of the engine is not taken for a death."""
        return self.heartbeat

    async def unregister_worker(self, worker_id: int) -> None:
        pass

    async def listen_for_jobs(
        self, *, on_notification: NotificationCallback, queues: Iterable[str] | None = None
    ) -> None:
        async def hear(*, channel: str, notification: Notification) -> None:
            self._notified = True
            await on_notification(channel=channel, notification=notification)

        await super().listen_for_jobs(on_notification=hear, queues=queues)

    async def fetch_job(self, queues: Iterable[str] | None, worker_id: int) -> Ticket | None:
        """Its worker forgets a notification that comes during a fetch, and that ticket would wait for the poll."""
        ticket, self._notified = None, True
        while self._notified and not ticket and self._is_wanted():
            self._notified = False
            ticket = await super().fetch_job(queues, worker_id)
        self._streak = self._streak + 1 if ticket else 0
        if not ticket:
            self._in_order = False
        elif self._streak % COUNT_EVERY == 0:
            due = await self.connector.execute_query_one_async(_COUNT_DUE, queues=queues, most=BACKLOG)
            self._in_order = due["count"] == BACKLOG
        return ticket

    async def finish_job(self, *args: Any, **kwargs: Any) -> None:
        """The ticket has gone already, in the transaction that claimed or changed its job."""

    async def retry_job(self, *args: Any, **kwargs: Any) -> None:
        try:
            await super().retry_job(*args, **kwargs)
        except ConnectorException as error:
            # Its function raises if the ticket is gone, or another worker has put it back first.
            self.in_doubt |= not isinstance(error.__cause__, psycopg.errors.RaiseException)
