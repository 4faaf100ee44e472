import asyncio
import time
import zipfile
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from click.testing import CliRunner

from bot.approvals.rights import Actor
from bot.bus import jobs
from bot.cli.main import main
from bot.conversation.cards import read_plan
from bot.domain.chat import Address, Sender
from bot.domain.work import Received
from bot.plans import ledger
from bot.runs.work import ScheduledRun
from bot.store import settings
from bot.store.database import Database
from bot.store.schema import all_tables
from tests.fakes.databases import is_ours
from tests.fakes.waiting import until

HERE = Address("telegram", "1")
OLDER = Path(__file__).parents[1] / "release/c219a1b/backup.zip"


async def planbot(bot, *arguments):
    return await asyncio.to_thread(
        CliRunner().invoke, main, [*map(str, arguments), "--config", bot.home / "config.yaml"]
    )


async def move(bot, name, **settings):
    """Back the live bot up, and restore it into new folders."""
    file = bot.home / f"{name}.zip"
    assert (await planbot(bot, "backup", file)).exit_code == 0
    assert file.stat().st_mode & 0o077 == 0
    await bot.stop()
    bot.configure(workspace=f"{name}-workspace", state_dir=f"{name}-state", **settings)
    result = await planbot(bot, "restore", file)
    assert result.exit_code == 0, result.output


async def test_a_bot_moves_to_postgres_and_back(bot, postgres):
    await bot.start()
    (bot.home / "state/known_hosts").write_text("pinned")
    (bot.workspace / "a.txt").write_text("before")
    await bot.say("remember the walrus", "Noted.")
    await bot.tap(await bot.propose("edit", {"text": "Write.", "path": "a.txt", "content": "after"}), "Run now")
    card = await bot.propose()
    await move(bot, "second", database=postgres.new_database())
    await bot.start()
    await bot.tap(card, "Run now")
    assert bot.count() == 1
    await move(bot, "third")
    await bot.start()
    await bot.say("and now?", "Fine.")
    assert "remember the walrus" in "".join(bot.model.requests[-1].texts()) and await bot.state() == "done"
    assert (bot.home / "third-state/known_hosts").read_text() == "pinned"
    assert b"before" in [file.read_bytes() for file in (bot.home / "third-state/snapshots").iterdir()]


async def test_nothing_in_a_backup_starts_by_itself(bot):
    await bot.start()
    for slug in ("queued", "typed", "timed"):
        await bot.tap(await bot.propose(slug, bot.counted(slug), bot.counted(slug)), "Save for later")
    slow = {"text": "Wait.", "command": f"echo x >> {bot.server}/begun; sleep 1"}
    bot.telegram.tap(await bot.propose("half", slow, bot.counted("half")), "Run now")
    await until(lambda: bot.count("begun"))
    runs, spec = bot.app.chat.runs, (await read_plan(bot.app.chat, "queued")).spec
    await bot.stop()

    def queue(tx):
        runs.start(tx, Actor(runs.rights.people.find("telegram:1"), HERE, "en", time.time(), time.time()), spec)
        go = Received("x", HERE, Sender("telegram", "1"), time.time(), "/execute typed")
        jobs.post(tx, HERE, jobs.INBOX, go)
        timed = ScheduledRun("timed", ledger.get(tx, "timed").digest, "telegram:1")
        jobs.post(tx, HERE, "later:timed", timed, due=time.time() + 1)

    database = Database(bot.home / "state")
    database.blocking(queue)
    database.close()
    await move(bot, "copy")
    await bot.start()
    await bot.settle()
    assert [bot.count(name) for name in ("queued", "typed", "timed", "half", "begun")] == [0, 0, 0, 0, 1]
    assert await bot.state("half") == "interrupted" and "/execute typed" in bot.chat().text


async def test_nothing_is_replaced_unless_told(bot):
    await bot.start()
    await bot.say("hello", "Hi.")
    await planbot(bot, "backup", file := bot.home / "backup.zip")
    assert "exists" in (await planbot(bot, "backup", file)).output
    assert "is running" in (await planbot(bot, "restore", file)).output
    await bot.stop()
    assert "already has data" in (await planbot(bot, "restore", file)).output
    assert (await planbot(bot, "restore", file, "--force")).exit_code == 0


@pytest.mark.parametrize("fault", ["../escaped.md", "plans/../../escaped.md", "planbot.db", "cut", "row"])
async def test_a_bad_archive_changes_nothing(bot, database, fault):
    bot.configure()
    await planbot(bot, "backup", file := bot.home / "backup.zip")
    await database.do(settings.put, "later", 1)
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | {"plans/a.md": b"# A"}
    members |= {"row": {"tables/terms.jsonl": b'{"term": null, "document": null}'}, "cut": {}}.get(fault, {fault: b"x"})
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    file.write_bytes(file.read_bytes()[: -100 if fault == "cut" else None])
    assert "not a usable planbot backup" in (await planbot(bot, "restore", file, "--force")).output
    assert await database.do(settings.get, "later") and not list(bot.home.rglob("*.md"))


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"planbot.json": '{"format": "9999"}'}, "Upgrade planbot"),
        *(({"planbot.json": f'{{"format": {bad}}}'}, "not a usable") for bad in ('"head"', '"0000"', '""', "1")),
        ({"tables/terms.jsonl": '{"term": null, "document": null}'}, "not a usable"),
    ],
)
async def test_a_backup_of_another_format_that_cannot_be_used_changes_nothing(bot, either_database, members, words):
    with either_database.frozen_view() as tx:
        bot.configure(database=str(tx.engine.url.set("postgresql", query={})) if either_database.shared else "")
    await either_database.do(settings.put, "later", 1)
    with zipfile.ZipFile(OLDER) as older, zipfile.ZipFile(file := bot.home / "backup.zip", "w") as archive:
        for name in older.namelist():
            archive.writestr(name, members.get(name) or older.read(name))
    assert words in (await planbot(bot, "restore", file, "--force")).output
    assert await either_database.do(settings.get, "later") and not list(bot.home.rglob("*.md"))


async def test_an_older_backup_ends_in_todays_tables_and_leaves_those_of_others(bot, either_database):
    with either_database.frozen_view() as tx:
        bot.configure(database=str(tx.engine.url.set("postgresql", query={})) if either_database.shared else "")
    await either_database.do(lambda tx: tx.exec_driver_sql("CREATE TABLE theirs AS SELECT 1 AS one").close())
    assert (await planbot(bot, "restore", OLDER)).exit_code == 0
    with either_database.frozen_view() as tx:
        assert tx.exec_driver_sql("SELECT one FROM theirs").all() == [(1,)]
        differences = compare_metadata(MigrationContext.configure(tx, opts={"include_name": is_ours}), all_tables())
    assert [(kind, table.name) for kind, table in differences] == [("remove_table", "theirs")]
