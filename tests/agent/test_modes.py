"""Each mode against each tool."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import pytest

from bot.agent import gate
from bot.domain.chat import Address
from bot.domain.transcript import ToolCall
from bot.domain.turn import Mode, Turn
from bot.store.conversations import Conversation
from bot.tools import toolbox
from bot.tools.context import Context
from tests.fakes.rig import ALWAYS

COLUMNS = (Mode.ASK, Mode.PLAN, Mode.AGENT, Mode.ORCHESTRATOR, Mode.READER, Mode.WRITER)
TABLE = {
    "read_file list_dir grep glob fetch_files search_plans load_skill load_tools": "yyyyyy",
    "run_command start_command command_output stop_command": "yyyyyy",
    "git_inspect code_graph lsp web_fetch web_search change_history": "yyyyyy",
    "git_change write_file edit_file apply_patch delete_file move_file": "--y--y",
    "screenshot": "--y---",
    "ask_user resolve_models spawn_subagent steer_subagent show_plan send_file": "yyyy--",
    "create_plan update_plan update_plan_todo": "-yyy--",
    "enter_plan_mode update_todos move_workspace save_note add_watch add_reminder": "--yy--",
    "report_diagnosis": "------",  # only an investigation has it
}
ALWAYS_OFFERED = {"read_file", "write_file", "edit_file", "delete_file", "run_command", "spawn_subagent", "ask_user"}
ALWAYS_OFFERED |= {"create_plan", "update_plan"}


@pytest.mark.parametrize("mode", COLUMNS)
async def test_a_tool_is_offered_only_in_its_modes_and_refused_in_the_others(bot, mode, monkeypatch):
    monkeypatch.setattr("bot.tools.web.find_spec", lambda name: name)
    servers = {"x": {"command": ["true"], "extensions": ["x"]}}
    await bot.start(permissions=ALWAYS, web={"searxng_url": bot.model.url}, language_servers=servers)
    turn = Turn(Address("telegram", "1"), "session", mode, "telegram:1", "task")
    fresh = Context(bot.app.services, turn, Conversation("session", yolo=turn.person))
    loaded = replace(fresh, conversation=replace(fresh.conversation, families=tuple(await toolbox.families(fresh))))
    has = {name: marks[COLUMNS.index(mode)] == "y" for names, marks in TABLE.items() for name in names.split()}
    assert has.keys() == (await toolbox.every_tool(bot.app.services)).keys()
    assert {tool.name for tool in await toolbox.offered(loaded)} == {name for name in has if has[name]}
    assert {tool.name for tool in await toolbox.offered(fresh)} >= {name for name in ALWAYS_OFFERED if has[name]}
    for name in has:
        outcome = await gate.examine(ToolCall("1", name, "{}"), loaded)
        assert (isinstance(outcome, gate.Failure) and "is not available" in outcome.text) != has[name], name


@pytest.mark.parametrize("mode", ["agent", "ask", "plan", "orchestrator"])
async def test_the_prompt_and_the_schemas_stay_under_12000_characters(bot, mode):
    await bot.start()
    await bot.say(f"/mode {mode}")
    await bot.say("hello")
    await bot.say("hello again")
    first, second = bot.model.requests
    assert len(first.system) + len(json.dumps(first.body["tools"], separators=(",", ":"))) < 12_000
    assert (first.system, first.body["tools"]) == (second.system, second.body["tools"])


async def test_the_prompt_names_only_what_is_configured_installed_and_in_the_mode(bot, monkeypatch):
    async def families():
        await bot.say("hello")
        return next(line for line in bot.model.requests[-1].system.splitlines() if "through load_tools" in line)

    monkeypatch.setattr("bot.tools.web.find_spec", lambda name: None)
    monkeypatch.setattr("bot.tools.code.data_table", lambda path: {"py": ["no-such-server"]})
    await bot.start()
    line = await families()
    assert all(words in line for words in ("web (read pages)", "commit", "send one to the user", "reminders"))
    assert "language servers" not in line and "mcp" not in line
    await bot.restart(permissions={"network": "never"}, mcp_servers={"own": {"command": "true"}})
    await bot.say("/mode ask")
    line = await families()
    assert not any(words in line for words in ("web", "mcp", "commit", "patch")) and "send one to the user" in line


async def test_hosted_search_is_for_agent_mode_alone(bot):
    await bot.start(model=bot.model.config("anthropic"), web={"hosted_search": True})
    await bot.say("hello")
    await bot.say("/plan hello")
    assert ["web_search_" in json.dumps(request.body["tools"]) for request in bot.model.requests] == [True, False]


async def test_unused_features_are_never_imported(bot):
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from bot.cli.main import main; main()"
    command = [sys.executable, "-c", program, "--config", bot.configure(telegram=None)]
    bot.replies[:] = ["ANSWERED"]
    done = await asyncio.to_thread(subprocess.run, command, input="hello\n", capture_output=True, text=True, check=True)
    imported = set(done.stdout.split())
    assert {"ANSWERED", "bot.agent.loop"} <= imported
    heavy = "aiogram telegram slack_bolt paramiko mcp pygls trafilatura playwright tree_sitter alembic psycopg numpy"
    heavy += " prometheus_client opentelemetry prompt_toolkit cronsim fasttext bot.exam bot.models.providers.anthropic"
    assert imported.isdisjoint(heavy.split())
