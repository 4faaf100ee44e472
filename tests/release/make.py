"""Uses a release for a while, kills it in mid-step, and keeps what it left in a folder named after its commit.

Run it in a checkout of that release, whose bot and fakes it drives:

    PYTHONPATH=. python /path/to/tests/release/make.py

Each chat holds one situation. Plans name only paths inside the workspace, so their digests hold in any folder.
"""

import asyncio
import dataclasses
import json
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from tests.fakes.model import call
from tests.fakes.rig import rigged
from tests.fakes.waiting import until

HOME = Path("/tmp/planbot-release")
PLANBOT = [sys.executable, "-c", "from bot.cli.main import main; main()"]
CHATS = {
    name: number
    for number, name in enumerate(
        ("saved", "waiting", "finished", "failed", "reviewed", "scheduled", "asking", "interrupted"), 1
    )
}


def mark(slug, word, then=""):
    """A step that leaves a line in the plan's trail, as does its undo."""
    command, undo = f"echo {word} >> {slug}.trail{then}", f"echo undo-{word} >> {slug}.trail"
    return {"text": f"Mark {word}.", "command": command, "undo": undo}


async def propose(bot, slug, *steps):
    return await bot.propose(slug, *(steps or (mark(slug, "one"), mark(slug, "two"))), chat=CHATS[slug])


async def use(bot):
    (bot.workspace / "saved.ini").write_bytes(b"port = 80\n")
    edit = {"text": "Edit.", "path": "saved.ini", "old": "port = 80", "new": "port = 81"}
    await bot.tap(await propose(bot, "saved", mark("saved", "one"), edit, mark("saved", "two")), "Save for later")
    await propose(bot, "waiting")

    (bot.workspace / "app.ini").write_bytes(b"# caf\xe9\r\nport = 80\r\nlast = line")
    (bot.workspace / "app.ini").chmod(0o640)
    create = {"text": "Create.", "path": "conf.d/new.ini", "content": "new = yes\n"}
    steps = mark("finished", "one"), edit | {"path": "app.ini"}, create, mark("finished", "two")
    await bot.tap(await propose(bot, "finished", *steps), "Run now")

    needy = {"text": "Need a file.", "command": "test -e mended && echo two >> failed.trail"}
    await bot.tap(await propose(bot, "failed", mark("failed", "one"), needy, mark("failed", "three")), "Run now")

    first = await bot.tap(await propose(bot, "reviewed"), "Step by step")
    await bot.tap(first.offering("Run this step"), "Run this step")

    await propose(bot, "scheduled")
    await bot.say("/execute scheduled in 3 hours", chat=CHATS["scheduled"])

    await bot.say("/agent", chat=CHATS["asking"])
    await bot.say("mark it", call("run_command", command=mark("asking", "one")["command"]), chat=CHATS["asking"])

    slow = mark("interrupted", "two", then="; until [ -e go ]; do sleep 0.1; done")
    return await propose(bot, "interrupted", mark("interrupted", "one"), slow, mark("interrupted", "three"))


async def interrupt(bot, card, backup):
    """The backup is taken during the step. The step outlives the bot, and ends while it is away."""
    config, trail = ["--config", HOME / "config.yaml"], bot.workspace / "interrupted.trail"
    process = await asyncio.create_subprocess_exec(*PLANBOT, "run", *config)
    try:
        await until(lambda: bot.telegram.listening)
        bot.telegram.tap(card, "Run now")
        await until(lambda: trail.exists() and "two" in trail.read_text())
        await asyncio.to_thread(subprocess.run, [*PLANBOT, "backup", "--force", backup, *config], check=True)
    finally:
        process.kill()
        await process.wait()
        (bot.workspace / "go").touch()
    await until(lambda: all((pid.parent / "exit").exists() for pid in HOME.glob("state/planbot-run.*/*/pid")))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


async def make(target):
    async with rigged(HOME) as bot:
        await bot.start(telegram=bot.telegram.config(allow=list(CHATS.values())))
        card = await use(bot)
        await bot.stop()
        await interrupt(bot, card, target / "backup.zip")
        shown = [dataclasses.asdict(message) for chat in CHATS.values() for message in bot.telegram.messages(chat)]
    with tarfile.open(target / "folders.tar.xz", "w:xz") as archive:
        for name in ("state", "workspace"):
            archive.add(HOME / name, name, filter=anonymous)
    kept = [{key: each[key] for key in ("id", "chat", "thread", "text", "keyboard", "data")} for each in shown]
    scene = {"home": str(HOME), "time": time.time(), "chats": CHATS, "messages": kept}
    (target / "scene.json").write_text(json.dumps(scene, ensure_ascii=False, indent=1) + "\n")


if __name__ == "__main__":
    release = subprocess.check_output(["git", "rev-parse", "--short=7", "HEAD"], text=True).strip()
    (folder := Path(__file__).parent / release).mkdir(exist_ok=True)
    HOME.mkdir()
    try:
        asyncio.run(make(folder))
    finally:
        shutil.rmtree(HOME)
