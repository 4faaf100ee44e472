"""Today's bot on what a release left behind. `make.py` made the files."""

import asyncio
import itertools
import json
import shutil
import sqlite3
import tarfile
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from bot.cli.main import main
from tests.fakes.telegram import Shown

RELEASE = Path(__file__).parent / "c219a1b"
SCENE = json.loads((RELEASE / "scene.json").read_text())
AGES = 100_000  # days, so that nothing expires however old the files get


class Upgraded:
    """Each plan has a chat of its own, and a trail: a file to which its steps and undos add a word."""

    def __init__(self, bot, restored):
        self.bot, self.restored = bot, restored

    def chat(self, slug):
        return self.bot.chat(SCENE["chats"][slug])

    async def say(self, slug, text):
        return await self.bot.say(text, chat=SCENE["chats"][slug])

    async def tap(self, slug, label):
        return await self.bot.tap(self.chat(slug).offering(label), label)

    def trail(self, slug):
        file = self.bot.workspace / f"{slug}.trail"
        return file.read_text().split() if file.exists() else []

    async def state(self, slug):
        return await self.bot.state(slug)


@pytest.fixture(params=["folders", "backup", "backup into postgres"])
async def upgraded(request, bot):
    """Started, and come to rest."""
    database = request.getfixturevalue("postgres").new_database() if "postgres" in request.param else ""
    config = bot.configure(
        database=database,
        telegram=bot.telegram.config(allow=list(SCENE["chats"].values())),
        retention={"history_days": AGES, "snapshot_days": AGES},
    )
    with tarfile.open(RELEASE / "folders.tar.xz") as archive:
        archive.extractall(bot.home, filter="data")
    if request.param == "folders":
        _move_database(bot.home)
    else:  # of the old machine, only the files that the plans work on are left
        shutil.rmtree(bot.home / "state")
        shutil.rmtree(bot.workspace / "plans")
        arguments = ["restore", str(_moved_backup(bot.home)), "--config", config]
        result = await asyncio.to_thread(CliRunner().invoke, main, arguments)
        assert result.exit_code == 0, result.output
    bot.telegram._ids = itertools.count(10_000)  # or new messages would be taken for redeliveries
    for message in SCENE["messages"]:
        bot.telegram._shown[message["chat"]].append(Shown(**message))
    await (await bot.start()).settle()
    return Upgraded(bot, restored=request.param != "folders")


def _move_database(home):
    """To this test's folder and to the present: snapshots and runs name absolute paths, and jobs a time."""
    with closing(sqlite3.connect(home / "state/planbot.db")) as database, database:
        columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.type = 'TEXT'"
        for table, column in database.execute(columns).fetchall():
            database.execute(f'UPDATE {table} SET "{column}" = replace("{column}", ?, ?)', (SCENE["home"], str(home)))
        database.execute("UPDATE jobs SET due = due + ? WHERE due > 0", (time.time() - SCENE["time"],))


def _moved_backup(home):
    with zipfile.ZipFile(RELEASE / "backup.zip") as old, zipfile.ZipFile(file := home / "backup.zip", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(SCENE["home"].encode(), bytes(home)))
    return file
