import asyncio
import threading
import time
from contextlib import closing

import pytest

from bot.store.database import Database
from tests.runs.rig import Rig

_WAITING = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


@pytest.fixture
def url(postgres, postgres_template):
    yield (url := postgres.new_database(postgres_template))
    postgres.drop_database(url)


@pytest.fixture
def database(url, tmp_path):
    with closing(Database(tmp_path / "state", url)) as database:
        yield database


@pytest.fixture
def rig(database, tmp_path, web1):
    """No worker is started: a test takes its jobs itself."""
    return Rig(tmp_path, database, hosts={"web1": web1["web1"] | {"two_person": True}})


@pytest.fixture
def overlap(database):
    async def overlap(first, second, then=lambda tx: None):
        """Keep `first` uncommitted until `second` has ended or waits for it, and `then` finish it.

        `second` is a transaction's work, or a coroutine. Returns what each returned or raised.
        """
        begun, go_on = threading.Event(), threading.Event()

        def held_open(tx):
            result = first(tx)
            begun.set()
            go_on.wait()
            then(tx)
            return result

        tasks, deadline = [asyncio.create_task(database.do(held_open))], time.monotonic() + 60
        try:
            while not (begun.is_set() or tasks[0].done()):
                await asyncio.sleep(0.005)
            tasks.append(asyncio.create_task(database.do(second) if callable(second) else second))
            while not (tasks[1].done() or await database.read(lambda tx: tx.exec_driver_sql(_WAITING).scalar())):
                assert time.monotonic() < deadline
                await asyncio.sleep(0.005)
        finally:
            go_on.set()
        return await tasks[0], *await asyncio.gather(tasks[1], return_exceptions=True)

    return overlap
