import asyncio
import threading

import pytest
from sqlalchemy import event

from bot.store import settings
from bot.store.database import StoreTrouble, if_rolled_back, once_committed


@pytest.fixture
def together(database, monkeypatch):
    """Runs transactions that have all waited in line. Returns their outcomes, and how many commits they took."""
    monkeypatch.setattr("bot.store.group_commit.GROUP_SECONDS", 60)

    async def run(*calls, meanwhile=lambda tasks: None):
        commits, inside, gate = [], threading.Event(), threading.Event()

        def block(tx):
            event.listen(tx, "commit", commits.append)
            inside.set()
            gate.wait()

        blocker = asyncio.create_task(database.do(block))
        await asyncio.to_thread(inside.wait)
        tasks = [asyncio.create_task(call) for call in calls]
        await asyncio.sleep(0)
        meanwhile(tasks)
        await asyncio.sleep(0.01)
        gate.set()
        await blocker
        return await asyncio.gather(*tasks, return_exceptions=True), len(commits) - 1

    return run


def count(tx):
    settings.put(tx, "n", number := settings.get(tx, "n", 0) + 1)
    return number


async def test_writes_that_wait_share_a_commit_in_their_order(database, together):
    assert await together(*(database.do(count) for _ in range(5))) == ([1, 2, 3, 4, 5], 1)


async def test_one_that_fails_leaves_nothing_and_takes_no_other_with_it(database, together):
    told = []

    def work(tx, name):
        once_committed(tx, lambda: told.append(f"{name} committed"))
        if_rolled_back(tx, lambda: told.append(f"{name} undone"))
        return count(tx) // (name != "b")

    (first, failure, last), _ = await together(*(database.do(work, name) for name in "abc"))
    assert (first, type(failure), last) == (1, ZeroDivisionError, 2)
    assert told == ["b undone", "a committed", "c committed"]


async def test_nobody_hears_of_a_success_that_a_full_disk_took_back_and_reads_go_on(database, together):
    await database.do(lambda tx: tx.exec_driver_sql("PRAGMA max_page_count = 1").all())
    too_much = database.do(settings.put, "a", "x" * 100_000)
    outcomes, _ = await together(database.do(count), too_much, database.read(settings.get, "n", 0))
    assert [type(outcome) for outcome in outcomes] == [StoreTrouble, StoreTrouble, int]
    assert await database.do(count) == 1


async def test_a_damaged_row_fails_only_the_one_that_reads_it(database, together):
    damaged = database.do(lambda tx: tx.exec_driver_sql("SELECT CAST(x'ff' AS TEXT)").all())
    (first, trouble, last), _ = await together(database.do(count), damaged, database.do(count))
    assert (first, trouble.phrase.key, last) == (1, "store.damaged", 2) and database.trouble


async def test_one_that_is_cancelled_while_it_waits_never_runs(database, together):
    outcomes, _ = await together(*(database.do(count) for _ in range(3)), meanwhile=lambda tasks: tasks[1].cancel())
    assert outcomes[::2] == [1, 2]
