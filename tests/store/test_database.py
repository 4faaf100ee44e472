import asyncio
from contextlib import closing

import pytest
from sqlalchemy.exc import DataError

from bot.i18n.texts import ENGLISH
from bot.store import settings
from bot.store.database import FILE_NAME, Database, StoreTrouble


async def test_a_transaction_that_fails_leaves_nothing(either_database):
    with pytest.raises(ZeroDivisionError):
        await either_database.do(lambda tx: (settings.put(tx, "a", 1), 1 / 0))
    assert await either_database.do(settings.get, "a") is None


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_connections_that_start_together_lose_no_update(kind, request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if kind == "postgres" else ""
    all_three = await asyncio.gather(*(asyncio.to_thread(Database, tmp_path, url) for _ in range(3)))
    await asyncio.gather(
        *(each.do(lambda tx: settings.put(tx, "n", settings.get(tx, "n", 0) + 1)) for each in all_three * 20)
    )
    assert await all_three[0].do(settings.get, "n") == 60
    for each in all_three:
        each.close()


async def test_a_commit_waits_for_the_disk(database):
    full = 2
    assert await database.do(lambda tx: tx.exec_driver_sql("PRAGMA synchronous").scalar()) == full


async def test_a_frozen_view_neither_sees_nor_holds_up_writers(either_database):
    await either_database.do(settings.put, "a", 1)
    with either_database.frozen_view() as tx:
        assert settings.get(tx, "a") == 1
        await either_database.do(settings.put, "a", 2)
        assert settings.get(tx, "a") == 1


@pytest.mark.parametrize("either_database", ["postgres"], indirect=True)
async def test_a_value_that_postgres_refuses_is_not_taken_for_an_outage(either_database):
    with pytest.raises(DataError):
        await either_database.do(settings.get, "\0")
    assert either_database.trouble is None


async def test_a_full_database_says_so_and_works_again_with_room(database):
    await database.do(lambda tx: tx.exec_driver_sql("PRAGMA max_page_count = 1").all())
    with pytest.raises(StoreTrouble) as full:
        await database.do(settings.put, "a", "x" * 100_000)
    assert "no room" in ENGLISH.tell_plain(full.value)
    await database.do(settings.put, "a", "x" * 100_000)


@pytest.mark.parametrize("offset", [0, 4096])
def test_a_damaged_file_is_named_and_left_alone(tmp_path, offset):
    Database(tmp_path).close()
    file = tmp_path / FILE_NAME
    assert file.stat().st_mode & 0o077 == 0
    file.write_bytes(damaged := file.read_bytes()[:offset].ljust(file.stat().st_size, b"\xaa"))
    with pytest.raises(StoreTrouble) as trouble, closing(Database(tmp_path)) as database:
        database.blocking(settings.get, "a")
    assert "planbot restore" in ENGLISH.tell_plain(trouble.value) and file.read_bytes() == damaged
