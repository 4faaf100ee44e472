"""A database that is damaged or gone is named as such, and a killed backup or restore leaves nothing behind."""

import asyncio
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest
from click.testing import CliRunner

from bot.cli.main import main
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.store import drafts, notes, settings
from bot.store.database import Database, StoreTrouble
from tests.fakes.postgres import Postgres

PAGE = 4096

# Runs the command line, and is killed once it has written a file in full but not yet put it in place.
KILLED = """
import os, sys
from bot.cli.main import main
if sys.argv.pop(1) == "named drafts":
    vars(os).pop("O_TMPFILE", None)
os.fsync = lambda _: os.kill(os.getpid(), 9)
main()
"""
DRAFTS = ["named drafts", *(["nameless drafts"] if hasattr(os, "O_TMPFILE") else [])]


async def planbot(bot, *arguments):
    words = [*map(str, arguments), "--config", bot.home / "config.yaml"]
    return await asyncio.to_thread(CliRunner().invoke, main, words)


async def use(bot, **settings):
    (bot.workspace / "a.txt").write_text("before")
    await bot.start(**settings)
    await bot.tap(await bot.propose("edit", {"text": "Write.", "path": "a.txt", "content": "after"}), "Run now")
    await bot.stop()
    file = bot.server / "backup.zip"
    assert (await planbot(bot, "backup", file)).exit_code == 0
    return file


def fill(tx):
    settings.put(tx, "long", "x" * 3 * PAGE)
    for text in ("y" * 3 * PAGE, *["short"] * 300):
        notes.add(tx, Address("telegram", "1"), text)


def overwrite(file, start, size, byte):
    with file.open("r+b") as stream:
        stream.seek(start)
        stream.write(byte * size)


@pytest.mark.parametrize("byte", [b"\0", b"\xaa"])
def test_any_overwritten_page_is_found(tmp_path, byte):
    with closing(Database(tmp_path / "whole")) as database:
        database.blocking(fill)
        database.check()
    for start in range(0, (tmp_path / "whole/planbot.db").stat().st_size, PAGE):
        folder = shutil.copytree(tmp_path / "whole", tmp_path / str(start))
        overwrite(folder / "planbot.db", start, PAGE, byte)
        with pytest.raises(StoreTrouble) as trouble, closing(Database(folder)) as database:
            database.check()
        assert trouble.value.phrase.key == "store.damaged", start


def test_a_value_that_is_no_longer_text_is_damage_and_is_not_quoted(tmp_path):
    with closing(Database(tmp_path)) as database:
        database.blocking(notes.add, Address("telegram", "1"), "private words")
    file = tmp_path / "planbot.db"
    file.write_bytes(file.read_bytes().replace(b"private words", b"private word\xff"))
    with pytest.raises(StoreTrouble) as trouble, closing(Database(tmp_path)) as database:
        database.check()
    assert trouble.value.phrase.key == "store.damaged" and "private" not in repr(trouble.value.phrase)


def test_an_overwritten_page_is_found_in_postgres(tmp_path):
    with Postgres() as server:
        files = {}
        for name in ("notes", "pk_notes", "ix_notes_conversation"):
            with closing(Database(tmp_path, url := server.new_database())) as database:
                database.blocking(fill)
                database.check()
                with database.frozen_view() as tx:
                    where = f"SELECT current_setting('data_directory'), pg_relation_filepath('{name}')"
                    files[url] = tmp_path.joinpath(*tx.exec_driver_sql(where).one())
                    tx.exec_driver_sql("CHECKPOINT")
        server.stop()
        for file in files.values():
            overwrite(file, 2 * PAGE, 2 * PAGE, b"\xaa")
        server.start()
        for url in files:
            with pytest.raises(StoreTrouble) as trouble, closing(Database(tmp_path, url)) as database:
                database.check()
            assert trouble.value.phrase.key == "store.damaged"


@pytest.mark.parametrize("name", ["audit", "ix_audit_plan"])
async def test_doctor_and_backup_name_the_damage_and_the_last_backup_stays(bot, name):
    good = (file := await use(bot)).read_bytes()
    with closing(sqlite3.connect(database := bot.home / "state/planbot.db")) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name]).fetchone()
    overwrite(database, (page - 1) * PAGE, PAGE, b"\xaa")
    assert f"FAIL  database: The database {database} is damaged" in (await planbot(bot, "doctor")).output
    refused = await planbot(bot, "backup", "--force", file)
    assert (refused.exit_code, "is damaged" in refused.output, file.read_bytes()) == (1, True, good)


@pytest.mark.parametrize("loss", ["deleted", "cut", "another database"])
async def test_a_lost_database_is_not_started_afresh_and_a_restore_brings_it_back(bot, request, loss):
    file, database = await use(bot), bot.home / "state/planbot.db"
    if loss == "another database":
        bot.configure(database=request.getfixturevalue("postgres").new_database())
    else:
        database.unlink() if loss == "deleted" else database.write_bytes(b"")
    (junk := bot.server / "junk.zip").write_text("junk")
    for _ in range(2):  # neither a refusal nor a failed restore may leave an empty database that passes
        for command in (["audit"], ["plans", "list"], ["doctor"], ["run"]):
            result = await planbot(bot, *command)
            assert result.exit_code == 1 and "is missing or empty" in result.output, command
        assert (await planbot(bot, "backup", bot.server / "empty.zip")).exit_code == 1
        assert "not a usable" in (await planbot(bot, "restore", "--force", junk)).output
    assert (await planbot(bot, "restore", "--force", file)).exit_code == 0
    assert await (await bot.start()).state("edit") == "done"


@pytest.mark.parametrize("remains", ["snapshots", "attachments", "workers"])
def test_a_refusal_keeps_the_log_and_moving_the_remains_starts_afresh(tmp_path, remains):
    (tmp_path / remains).mkdir()
    (tmp_path / "planbot.db").touch()
    (log := tmp_path / "planbot.db-wal").write_text("the last transactions")
    with pytest.raises(Problem):
        Database(tmp_path)
    assert log.read_text() == "the last transactions"
    (tmp_path / remains).rename(tmp_path / "aside")
    Database(tmp_path).close()


async def kill(bot, drafts, *arguments):
    command = [sys.executable, "-c", KILLED, drafts, *arguments, "--config", bot.home / "config.yaml"]
    assert (await asyncio.to_thread(subprocess.run, command)).returncode == -signal.SIGKILL


@pytest.mark.parametrize("drafts", DRAFTS)
async def test_a_killed_backup_leaves_the_last_one_and_no_lasting_litter(bot, drafts):
    good = (file := await use(bot)).read_bytes()
    await kill(bot, drafts, "backup", "--force", file)
    assert file.read_bytes() == good
    assert [each.suffix for each in bot.server.iterdir() if each != file] == [".partial"] * (drafts == "named drafts")
    await planbot(bot, "backup", later := bot.server / "later.zip")
    assert set(bot.server.iterdir()) == {file, later} and zipfile.is_zipfile(later)


@pytest.mark.parametrize("drafts", DRAFTS)
async def test_a_killed_restore_keeps_the_database_and_can_be_repeated(bot, drafts):
    file = await use(bot)
    with closing(Database(bot.home / "state")) as database:
        await database.do(settings.put, "later", True)
        await kill(bot, drafts, "restore", "--force", file)
        assert await database.do(settings.get, "later")
        assert len(list(bot.home.rglob(".planbot-*"))) == (drafts == "named drafts")
        assert (await planbot(bot, "restore", "--force", file)).exit_code == 0
        assert not await database.do(settings.get, "later") and not list(bot.home.rglob(".planbot-*"))


def test_a_draft_that_is_being_written_is_no_litter(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    with drafts.replacing(file := tmp_path / "backup.zip") as stream:
        stream.write(b"whole")
        drafts.remove_drafts(tmp_path)
    assert (file.read_bytes(), file.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (b"whole", 0o600, [file])
