"""How transactions share one Postgres: side by side, in the order of their locks, and again if that order breaks."""

import asyncio
import threading
from contextlib import closing

import pytest

from bot.store import locks, settings, upgrade
from bot.store.database import Database, if_rolled_back
from bot.store.settings import facts


def add_one(tx):
    settings.put(tx, "n", settings.get(tx, "n", 0) + 1)


def advisory_locks(tx):
    held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    return tx.exec_driver_sql(held).scalar()


async def test_transactions_about_different_things_run_side_by_side(database):
    all_in = threading.Barrier(4, timeout=60)

    def work(tx, key):
        locks.conversation(tx, key)
        locks.plan(tx, key)
        locks.hosts(tx, [key])
        all_in.wait()

    await asyncio.gather(*(database.do(work, key) for key in "abcd"))


async def test_a_read_waits_for_no_lock_and_sees_only_what_is_committed(database, overlap):
    await database.do(add_one)
    _, seen = await overlap(lambda tx: (locks.everything(tx), add_one(tx)), database.read(settings.get, "n"))
    assert seen == 1


async def test_no_change_to_a_value_is_lost(database, overlap):
    await database.do(add_one)
    await overlap(add_one, add_one)
    assert await database.do(settings.get, "n") == 3


async def test_a_lock_out_of_order_starts_the_transaction_again_with_nothing_left_over(database, overlap):
    attempts, in_memory = [], []

    def backwards(tx):
        attempts.append(advisory_locks(tx))
        in_memory.append("x")
        if_rolled_back(tx, in_memory.pop)
        tx.execute(facts.insert().values(name=f"attempt {len(attempts)}", value=1))
        locks.plan(tx, "p")
        locks.conversation(tx, "c")

    def forwards(tx):
        locks.plan(tx, "p")

    await overlap(lambda tx: locks.conversation(tx, "c"), backwards, then=forwards)
    assert attempts == [1, 3] and in_memory == ["x"]
    assert [await database.do(settings.get, f"attempt {number}") for number in (1, 2)] == [None, 1]


async def test_a_deadlock_over_rows_only_delays_both(database, overlap):
    def raise_by_one(tx, name):
        tx.exec_driver_sql(f"UPDATE facts SET value = (value::int + 1)::text WHERE name = '{name}'")

    await database.do(lambda tx: [settings.put(tx, name, 0) for name in "ab"])
    await overlap(
        lambda tx: raise_by_one(tx, "a"),
        lambda tx: [raise_by_one(tx, name) for name in "ba"],
        then=lambda tx: raise_by_one(tx, "b"),
    )
    assert [await database.do(settings.get, name) for name in "ab"] == [2, 2] and database.trouble is None


async def test_a_lock_that_a_savepoint_gave_up_is_taken_again(database, overlap):
    def after_a_savepoint(tx):
        savepoint = tx.begin_nested()
        add_one(tx)
        savepoint.rollback()
        add_one(tx)

    await database.do(add_one)
    await overlap(after_a_savepoint, add_one)
    assert await database.do(settings.get, "n") == 3


async def test_ten_thousand_hosts_fit_in_the_servers_table_of_locks(database):
    assert await database.do(lambda tx: (locks.hosts(tx, map(str, range(10_000))), advisory_locks(tx))[1]) < 300


async def test_a_cancelled_caller_ends_only_after_its_transaction(database):
    begun, go_on = threading.Event(), threading.Event()
    caller = asyncio.create_task(database.do(lambda tx: (add_one(tx), begun.set(), go_on.wait())))
    await asyncio.to_thread(begun.wait)
    caller.cancel()
    await database.read(settings.get, "n")  # gives the cancellation its turns of the loop
    ended_early = caller.done()
    go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await caller
    assert not ended_early and await database.read(settings.get, "n") == 1


@pytest.mark.parametrize("way", ["do", "read"])
async def test_connections_that_the_server_has_closed_are_replaced_unnoticed(database, url, tmp_path, way):
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
    await asyncio.gather(*(database.do(add_one) for _ in range(5)))
    with closing(Database(tmp_path / "state", url)) as other:
        await other.do(lambda tx: tx.exec_driver_sql(f"SELECT pg_terminate_backend(pid, 60000) {others}"))
    assert await getattr(database, way)(settings.get, "n") == 5 and database.trouble is None


async def test_of_two_workers_that_start_together_one_makes_the_tables(database, overlap):
    await database.do(lambda tx: tx.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
    assert await overlap(upgrade.bring_up_to_date, upgrade.bring_up_to_date) == (None, None)


async def test_a_worker_that_starts_holds_up_nobody(database, overlap):
    committed = []
    await overlap(upgrade.bring_up_to_date, add_one, then=lambda tx: committed.append(settings.get(tx, "n")))
    assert committed == [1]
