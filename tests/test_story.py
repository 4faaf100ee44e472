"""The main job, on every platform: plan over SSH, approve, restart, run."""

import asyncio
import os
import sys

import pytest

from tests.fakes.model import Reply
from tests.fakes.rig import Said, plan
from tests.fakes.slack import FakeSlack
from tests.fakes.waiting import until

TASK = "/plan move the shop on web1 to port 8081"


@pytest.fixture
def shop(bot):
    ini = bot.server / "shop.ini"
    ini.write_text("name = shop\nport = 8080\n")
    edit = {"text": "Change the port.", "host": "web1", "path": str(ini), "old": "8080", "new": "8081"}
    over_ssh = {
        "text": "Reload.",
        "host": "web1",
        "command": f'test -n "$SSH_CONNECTION" && echo x >> {bot.server}/ran',
    }
    check = {"text": "The port is new.", "host": "web1", "command": f"grep 8081 {ini}"}
    look = [("read_file", {"path": str(ini), "host": "web1"}), ("run_command", {"command": "id -un", "host": "web1"})]
    bot.replies[:] = [Reply("I will move the shop.", calls=look), plan("move-shop", edit, over_ssh, checks=[check])]
    return ini


async def tell_the_story(bot, ini, say, restart):
    planned = await say(TASK)
    file = bot.workspace / "plans/move-shop.md"
    assert "port = 8080" in bot.model_saw("tool")
    lines = ["Exploring, read-only.", "I will move the shop.", "Exploration done", "Writing the plan.", "+port = 8081"]
    assert sorted(lines, key=planned.index) == lines
    assert "Plan saved to workspace/plans/move-shop.md. Do you approve?" in " ".join(planned.split())
    assert [path.name for path in bot.workspace.rglob("*") if path.is_file()] == ["move-shop.md"]
    text, requests = file.read_text(), len(bot.model.requests)

    assert "nothing has run" in await say("approved, but not now")
    assert (ini.read_text(), bot.count()) == ("name = shop\nport = 8080\n", 0)

    await restart()
    report = await say("execute the plan")
    assert (ini.read_text(), bot.count()) == ("name = shop\nport = 8081\n", 1)
    assert "is done" in report
    assert "(web1): passed" in report.replace("*", "")
    assert (file.read_text(), len(bot.model.requests)) == (text, requests)


@pytest.mark.parametrize("library", ["python-telegram-bot", "aiogram"])
async def test_on_telegram(bot, shop, web1, library):
    await bot.start(hosts=web1, telegram=bot.telegram.config(library=library))

    async def say(text):
        return (await bot.say(text, *bot.replies)).text

    await tell_the_story(bot, shop, say, bot.restart)


@pytest.mark.parametrize("transport", ["socket", "http"])
async def test_on_slack(bot, shop, web1, transport):
    async with FakeSlack(transport) as slack:
        await bot.start(hosts=web1, telegram=None, slack=slack.config())

        async def say(text):
            before = len(slack.messages())
            await slack.say(text)
            await bot.settle()
            return Said(slack.messages()[before:]).text

        async def restart():
            await bot.stop()
            await until(lambda: transport == "http" or not slack.listening)
            await bot.start()

        await tell_the_story(bot, shop, say, restart)
        await bot.stop()


async def test_in_the_terminal(bot, shop, web1):
    config = bot.configure(hosts=web1, telegram=None)
    program = os.environ.get("PLANBOT", "").split() or [sys.executable, "-c", "from bot.cli.main import main; main()"]

    async def say(text):
        pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(*program, "--config", config, cwd=bot.home, **pipes)
        output, _ = await process.communicate(f"{text}\n".encode())
        assert process.returncode == 0
        return output.decode()

    async def restart():
        """Each message has a process of its own."""

    await tell_the_story(bot, shop, say, restart)


async def test_a_plan_made_on_telegram_runs_from_slack_by_its_file_name(bot):
    async with FakeSlack("socket") as slack:
        await bot.start(slack=slack.config(), people={"ops": {"telegram": 1, "slack": "U1"}})
        await bot.propose()
        await slack.say("run workspace/plans/record.md", user="U2", chat="D2")
        await bot.settle()
        assert bot.count() == 0
        await slack.say("run workspace/plans/record.md")
        await bot.settle()
        assert bot.count() == 1
        assert "Approved by ops" in Said(slack.messages()).text
        assert "Agent mode" in (await bot.say("/status")).text
        await bot.stop()
