"""On SQLite a worker with nothing to do asks no questions, and takes a new job in the transaction that posts it."""

import asyncio
import time

import pytest

from bot.bus import jobs, presence, queue
from bot.bus.presence import Presence
from tests.bus.conftest import HERE, THERE, noting, post, take
from tests.fakes.waiting import until

pytestmark = pytest.mark.parametrize("either_database", ["sqlite"], indirect=True)


@pytest.fixture
async def idle(crew, monkeypatch):
    """A worker that has come to rest and would never look again by itself, and what it has done."""
    monkeypatch.setattr(queue, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(presence, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr("bot.bus.worker.TRUSTED_SECONDS", 3600)
    monkeypatch.setattr("bot.store.changes.TRUSTED_SECONDS", 3600)
    worker = crew.hire(work=noting(done := []))
    await until(lambda: worker._lull and worker.presence._alone)
    return worker, done


async def test_it_runs_no_transaction(idle, monkeypatch):
    transactions = []
    monkeypatch.setattr(idle[0]._database, "_submit", lambda *call, **_: transactions.append(call))
    await asyncio.sleep(0.2)
    assert not transactions


async def test_it_finds_what_another_process_posts_and_what_falls_due(crew, idle):
    await crew.connect().do(lambda tx: (post(tx, 1), post(tx, 2, address=THERE, due=time.time() + 0.3)))
    await until(lambda: idle[1] == [1, 2])


async def test_it_finds_a_job_that_its_own_process_frees_unannounced(idle):
    worker, done = idle
    await worker._database.do(lambda tx: (post(tx, 1, due=time.time() + 3600), post(tx, 2)))
    await asyncio.sleep(0.1)
    await worker._database.do(lambda tx: jobs.withdraw(tx, [jobs.waiting(tx, HERE)[0].id]))
    await until(lambda: done == [2])


async def test_it_takes_over_from_a_worker_that_came_and_died_meanwhile(crew, idle):
    dying = Presence(crew.database)
    await crew.database.do(lambda tx: (post(tx, 1), take(tx, dying)))
    await asyncio.sleep(0.1)
    dying.close()
    await until(lambda: idle[1] == [1])


async def test_a_job_whose_transaction_fails_at_its_commit_is_never_started(idle):
    worker, done = idle

    def doomed(tx):
        post(tx, 1)
        tx.commit = lambda: (delattr(tx, "commit"), 1 / 0)

    with pytest.raises(ZeroDivisionError):
        await worker._database.do(doomed)
    await worker._database.do(post, 2)
    await until(lambda: done)
    assert done == [2]
