"""Where procrastinate, left to itself, would lose, repeat, reorder or delay a job."""

import asyncio
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from procrastinate.manager import JobManager
from sqlalchemy import text

from bot.bus import engine, jobs, presence, queue
from bot.bus.presence import Presence
from bot.domain.chat import TERMINAL, Address
from bot.store import lanes
from tests.bus.conftest import HERE, THERE, Numbered, noting, post, take
from tests.fakes.waiting import until

pytestmark = pytest.mark.parametrize("either_database", ["postgres"], indirect=True)

OUR_SESSIONS = "pg_stat_activity WHERE datname = current_database()"


def ask(tx, query, **values):
    return tx.execute(text(query), values).scalars().all()


def tickets(tx):
    return ask(tx, "SELECT id FROM procrastinate_jobs ORDER BY id")


def fetch(tx, holder):
    """Take a ticket as the engine would."""
    holder.beat(tx)
    query = "SELECT id FROM procrastinate_fetch_job_v2(NULL, :worker)"
    return ask(tx, query, worker=holder.heartbeat)[0]


async def until_stored(crew, condition):
    async with asyncio.timeout(30):
        while not await crew.do(condition):
            await asyncio.sleep(0.02)


async def until_listening(crew):
    query = f"SELECT 1 FROM {OUR_SESSIONS} AND query LIKE 'LISTEN%' AND state = 'idle'"
    await until_stored(crew, lambda tx: ask(tx, query))


class Held:
    """A handler that goes on until it is let go."""

    def __init__(self):
        self.calls, self.go = [], asyncio.Event()

    async def __call__(self, job, numbered):
        self.calls.append((numbered.n, job.attempts))
        await self.go.wait()


async def test_the_end_of_a_job_wakes_a_worker_for_the_next(crew, monkeypatch):
    monkeypatch.setattr(queue, "POLL_SECONDS", 600)
    crew.hire(work=noting(done := []))
    await until_listening(crew)
    await crew.do(post, *range(30))
    await crew.settle()
    assert done == list(range(30))


async def test_a_job_that_comes_during_an_empty_fetch_does_not_wait_for_the_poll(crew, monkeypatch):
    monkeypatch.setattr(queue, "POLL_SECONDS", 600)
    fetch_job, listen, heard, armed = JobManager.fetch_job, JobManager.listen_for_jobs, [], []

    async def listening(self, *, on_notification, queues):
        async def hear(**notice):
            await on_notification(**notice)
            heard.append(notice)

        await listen(self, on_notification=hear, queues=queues)

    async def slow_fetch(self, queues, worker_id):
        if not (ticket := await fetch_job(self, queues, worker_id)) and armed == ["found"]:
            armed.append("posted")
            await crew.do(post, 2, address=THERE)
            await until(lambda: len(heard) == 2)
        elif ticket and not armed:
            armed.append("found")
        return ticket

    monkeypatch.setattr(JobManager, "listen_for_jobs", listening)
    monkeypatch.setattr(JobManager, "fetch_job", slow_fetch)
    crew.hire(work=noting(done := []))
    await until_listening(crew)
    await crew.do(post, 1)
    await until(lambda: done == [1, 2])


async def test_a_frozen_worker_that_wakes_and_ends_its_job_starts_no_successor(crew, monkeypatch):
    monkeypatch.setattr(presence, "SILENT_SECONDS", 2)
    with closing(Presence(crew.database)) as frozen:
        await crew.do(post, 1, 2)
        ticket = await crew.do(fetch, frozen)
        [job] = await crew.do(take, frozen)
        crew.hire(work=(held := Held())), crew.hire(work=held)
        await until(lambda: held.calls)
        assert ticket not in await crew.do(tickets)
        assert await crew.do(jobs.drop, [job]) == set()
        await until_stored(crew, lambda tx: not tickets(tx))
        assert [each.claims for each in await crew.do(jobs.waiting)] == [2, 0]


async def test_a_ticket_that_outlives_its_jobs_stage_runs_nothing_again(crew):
    await crew.do(post, 1, 3)
    offers = await crew.do(lambda tx: list(queue.offers_in(tx, [(HERE.key, "in")])))
    [job] = await crew.do(jobs.claim, "first", offers)
    await crew.do(jobs.become, job, Numbered(2), due=time.time() + 3600)
    assert not await crew.do(jobs.claim, "late", offers)
    crew.hire(work=noting(done := []))
    await crew.do(jobs.stop, [job.id])  # which makes it due
    await crew.settle()
    assert done == [2, 3] and not await crew.do(tickets)


@pytest.mark.parametrize("claimed", [False, True])
async def test_a_silent_workers_lane_goes_on_in_order(crew, monkeypatch, claimed):
    monkeypatch.setattr(presence, "SILENT_SECONDS", 2)
    with closing(Presence(crew.database)) as silent:
        await crew.do(post, 1, 2, 3)
        await crew.do(fetch, silent)
        if claimed:
            await crew.do(take, silent)
        crew.hire(work=noting(done := []))
        await crew.settle()
    assert done == [1, 2, 3]


@pytest.mark.parametrize("second", ["post", "finish"])
async def test_overlapping_transactions_leave_a_lane_one_head(crew, second):
    posted, commit = threading.Event(), threading.Event()

    def slow_post(tx):
        post(tx, 1)
        posted.set()
        commit.wait(30)

    with closing(Presence(crew.database)) as holder:
        if second == "finish":
            await crew.do(post, 0)
            [job] = await crew.do(take, holder)
        first = asyncio.create_task(crew.do(slow_post))
        await until(posted.is_set)
        other = asyncio.create_task(crew.do(post, 2) if second == "post" else crew.do(jobs.finish, job))
        await until_stored(crew, lambda tx: other.done() or ask(tx, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        commit.set()
        await asyncio.gather(first, other)
    assert await crew.do(ask, "SELECT payload FROM jobs WHERE head") == ['{"n":1}']


async def test_a_ticket_goes_with_a_rollback_and_with_its_withdrawn_job(crew):
    def fail(tx):
        post(tx, 1)
        assert tickets(tx)
        raise KeyError

    with pytest.raises(KeyError):
        await crew.do(fail)
    await crew.do(post, 2, due=time.time() + 3600)
    await crew.do(lambda tx: jobs.withdraw(tx, [job.id for job in jobs.waiting(tx)]))
    assert not await crew.do(tickets)


async def test_a_fetch_reads_no_ticket_that_it_cannot_take(crew):
    def fill(tx):
        post(tx, *range(500))
        for number in range(500):
            post(tx, number, lane=f"later:{number}", due=time.time() + 3600)
            post(tx, number, address=Address("slack", str(number)))
        tx.exec_driver_sql("ANALYZE procrastinate_jobs")

    def rows_read_by_two_fetches(tx):
        holder.beat(tx)
        tx.exec_driver_sql(engine.SETTINGS.format(in_order=False).replace("SET", "SET LOCAL"))
        count = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'procrastinate_jobs'"
        query = "SELECT id FROM procrastinate_fetch_job_v2(CAST(ARRAY[:queue] AS varchar[]), :worker)"
        [before] = ask(tx, count)
        found = [ask(tx, query, queue=lanes.queue_name("telegram"), worker=holder.heartbeat) for _ in range(2)]
        assert found[0] != found[1] == [None]
        return ask(tx, count)[0] - before

    await crew.do(fill)
    with closing(Presence(crew.database)) as holder:
        assert await crew.do(rows_read_by_two_fetches) < 20


async def test_workers_and_their_handlers_outlast_a_restart_of_postgres(crew, postgres):
    held = Held()
    workers = [crew.hire(work=held), crew.hire(work=held)]
    await crew.do(post, 1)
    await until(lambda: held.calls and all(worker.presence.heartbeat for worker in workers))
    before = [worker.presence.heartbeat for worker in workers]
    await asyncio.to_thread(lambda: (postgres.stop(), postgres.start()))
    await crew.do(post, 2, address=THERE)
    await until(lambda: len(held.calls) == 2)
    held.go.set()
    await crew.settle()
    assert held.calls == [(1, 1), (2, 1)] and [worker.presence.heartbeat for worker in workers] == before


async def test_a_worker_that_starts_after_an_outage_gives_the_others_time_to_speak(crew, monkeypatch):
    monkeypatch.setattr(presence, "SILENT_SECONDS", 600)
    with closing(Presence(crew.database)) as slower:
        await slower.beat_now()
        await crew.do(ask, "UPDATE procrastinate_workers SET last_heartbeat = now() - interval '1 hour' RETURNING id")
        crew.hire(work=noting([]))
        await crew.do(post, 1, 2, 3)
        await crew.settle()
        await slower.beat_now()
        assert not slower.evicted


async def test_a_ticket_whose_fetch_was_never_answered_is_offered_again(crew):
    worker = crew.hire(work=noting(done := []))
    await until_listening(crew)
    await crew.do(lambda tx: (post(tx, 1), fetch(tx, worker.presence)))
    await crew.do(ask, f"SELECT pg_terminate_backend(pid) FROM {OUR_SESSIONS} AND pid <> pg_backend_pid()")
    await until(lambda: done)


async def test_a_worker_that_is_struck_off_drops_its_jobs_and_serves_again(crew):
    worker = crew.hire(work=(held := Held()))
    await crew.do(post, 1)
    await until(lambda: held.calls)
    await crew.do(ask, "SELECT procrastinate_unregister_worker_v1(:worker)", worker=worker.presence.heartbeat)
    await until(lambda: len(held.calls) == 2)
    assert held.calls == [(1, 1), (1, 2)]


async def test_a_locked_conversation_holds_up_no_other(crew):
    locked, commit = threading.Event(), threading.Event()
    await crew.do(lambda tx: (post(tx, 1), post(tx, 2, address=THERE)))
    holding = asyncio.create_task(crew.do(lambda tx: (post(tx, 3, address=HERE), locked.set(), commit.wait(30))))
    await until(locked.is_set)
    crew.hire(work=noting(done := []))
    await until(lambda: done)
    commit.set()
    await holding
    await crew.settle()
    assert done == [2, 1, 3]


async def test_a_terminal_with_a_long_name_gets_its_jobs(crew):
    seat = Address(TERMINAL, "é" * 100)
    crew.hire(routes=[seat.route], work=noting(done := []))
    await crew.do(post, 1, address=seat)
    await until(lambda: done)


def test_sqlite_does_without_it(either_database, tmp_path):
    program = """if True:
        import pathlib, sys, bot.app
        bot.app.Worker(bot.app.Database(pathlib.Path(sys.argv[1])), [], {}, print)
        assert not {"procrastinate", "psycopg"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "other"], check=True)
