import asyncio
import runpy
import shutil
from pathlib import Path

from bot.app import App
from bot.config.load import load_config
from bot.domain.turn import Mode
from bot.tools.extensions import extension_commands, fire_hook
from tests.fakes.model import call
from tests.fakes.rig import plan
from tests.fakes.waiting import until

EXAMPLES = Path(__file__).parents[2] / "examples"


async def test_the_extension_has_a_tool_a_command_and_a_hook(desk, tmp_path):
    shutil.copytree(EXAMPLES / "extension", tmp_path / "workspace" / "extensions" / "disk")
    assert '"free_gb"' in await desk.start().text("disk_free", Mode.PLAN)
    command = (await extension_commands(desk.services))["free"]
    assert command.read_only and (await command.run(str(tmp_path))).startswith(f"{tmp_path}: ")
    for line, reason in (("git push --force", "This team never force-pushes."), ("git push", "")):
        assert await fire_hook(desk.context(), "tool_call", tool="run_command", arguments={"command": line}) == reason


async def test_the_skill_is_announced_loaded_and_a_command(bot):
    shutil.copytree(EXAMPLES / "skill", bot.workspace / "skills" / "disk-triage")
    await (await bot.start()).say("the disk is full", call("load_skill", name="disk-triage"), "Looking.")
    assert "what is filling a disk" in bot.model.requests[0].system and "lsof +L1" in bot.last_results[0]
    await bot.say("/disk_triage web1", "Looking.")
    assert "lsof +L1" in bot.model.requests[-1].last_user


async def test_the_prompt_template_is_a_command(bot):
    shutil.copytree(EXAMPLES / "prompts", bot.workspace / "prompts")
    await (await bot.start()).say("/why nginx web1", "Looking.")
    assert "why nginx is failing on web1." in bot.model.requests[-1].last_user


async def test_the_channel_carries_a_plan_from_request_to_run(bot, tmp_path):
    channel = runpy.run_path(str(EXAMPLES / "channel.py"))["FolderChannel"](tmp_path / "chat")
    app, stop = App(load_config(bot.configure(telegram=None)), [channel]), asyncio.Event()
    bot.replies.append(plan("record", bot.counted(), bot.counted("other")))
    serving = asyncio.create_task(app.serve(stop))

    def say(text):
        (tmp_path / "draft").write_text(text)
        (tmp_path / "draft").rename(channel.inbox / "message.txt")

    def run_buttons():
        lines = [line for file in channel.outbox.iterdir() for line in file.read_text().splitlines()]
        return [line.removeprefix("Run now: ") for line in lines if line.startswith("Run now: ")]

    try:
        await until(channel.outbox.exists)
        say("/plan record a run")
        await until(run_buttons)
        assert bot.count() == 0
        say(run_buttons()[0])
        await until(lambda: bot.count("other") == 1 and not run_buttons())
    finally:
        stop.set()
        await serving
