"""The manual says what the product does: its commands run, its links lead somewhere, and its names exist."""

import asyncio
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from bot.cli.main import main
from bot.conversation.commands.registry import COMMANDS
from tests.fakes.rig import plan

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
DEPLOY = "# Deploy\n## Postup\n1. Do.\n```sh\n{command}\n```\n## Ověření\n- Look.\n```sh\ntrue\n```\n"


def shell_lines(name):
    blocks = re.findall(r"^```(?:sh|console)\n(.*?)^```", PAGES[name].read_text(), re.MULTILINE | re.DOTALL)
    lines = (line.removeprefix("$ ") for block in blocks for line in block.splitlines())
    return [line for line in lines if re.search(r"(^|\| )planbot\b", line)]


async def run_page(bot, name, stdin=""):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    outputs = []
    for line in shell_lines(name):
        line = line.replace("/backups/", f"{bot.server}/")
        options = {"cwd": bot.home, "env": env, "input": stdin, "capture_output": True, "text": True}
        if " restore " in line:  # onto a new machine
            for folder in ("state", "workspace"):
                (bot.home / folder).rename(bot.home / f"lost-{folder}")
        outputs.append(await asyncio.to_thread(subprocess.run, ["sh", "-c", line], **options))
    return outputs


async def test_the_terminal_pages_commands(bot):
    bot.configure(telegram=None)
    (bot.home / "deploy.md").write_text(DEPLOY.format(command=bot.counted()["command"]))
    bot.replies[:] = [plan("rotate", bot.counted("rotated"))]
    piped, asked, scripted = await run_page(bot, "terminal.md", stdin="y\n")
    assert "Approved and saved" in piped.stdout
    assert (asked.returncode, scripted.returncode, bot.count(), bot.count("rotated")) == (0, 0, 2, 0)


async def test_the_runbook_pages_example(bot, web1):
    bot.configure(telegram=None, hosts=web1, groups={"web": ["web1"]})
    example = PAGES["runbooks.md"].read_text().split("````")[1].removeprefix("markdown\n")
    example = example.replace("shop-install", f"echo >{bot.server}/ran").replace("curl", "true")
    (bot.home / "deploy.md").write_text(example)
    (done,) = await run_page(bot, "runbooks.md")
    assert (done.returncode, (bot.server / "ran").read_text()) == (0, "1.4.2 stable\n")


async def test_the_operations_pages_commands(bot):
    await bot.start()
    await bot.tap(await bot.propose(), "Save for later")
    await bot.stop()
    assert [done.returncode for done in await run_page(bot, "operations.md")] == [0, 0]
    await bot.start()
    assert await bot.state() == "approved"


async def test_the_allow_list_pages_example(bot):
    bot.configure()
    (done,) = await run_page(bot, "allow-list.md")
    assert done.stdout.splitlines()[0] in PAGES["allow-list.md"].read_text()


def test_the_exams_command_lines_parse():
    command = main.get_command(click.Context(main), "eval")
    for line in shell_lines("evaluation.md"):
        command.make_context("eval", shlex.split(line, comments=True)[2:])


@pytest.mark.parametrize("name", PAGES)
def test_links_and_named_commands_exist(name):
    text = PAGES[name].read_text()
    for target in re.findall(r'(?:\]\(|src=")(?!https?:|#)([^)"#]+)', text):
        assert (PAGES[name].parent / target).exists(), target
    assert set(re.findall(r"`(?:\.venv/bin/)?planbot ([a-z]+)", text)) <= set(main.list_commands(click.Context(main)))


def test_the_chat_page_lists_every_chat_command():
    table = PAGES["chat.md"].read_text().partition("## Commands")[2].partition("\n## ")[0]
    assert set(re.findall(r"`/([a-z]+)", table)) - {"planbot"} == set(COMMANDS)
