import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.domain.turn import Mode
from bot.i18n.texts import ENGLISH
from bot.integrations.mcp.schemas import free_name, portable
from bot.tools import mcp, toolbox
from tests.fakes.machines import is_running
from tests.fakes.model import call
from tests.fakes.waiting import free_port, until

SCRIPT = str(Path(__file__).parent.parent / "fakes" / "mcp_server.py")


def stdio(record, **more):
    return {"command": sys.executable, "args": [SCRIPT, str(record)], **more}


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(record, port):
    with subprocess.Popen([sys.executable, SCRIPT, str(record), str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    record, port = tmp_path_factory.mktemp("mcp") / "record", free_port()
    with serving(record, port):
        yield record, port


@pytest.fixture
async def http(shared):
    await until(lambda: answers(shared[1]))
    return {"url": f"http://127.0.0.1:{shared[1]}/mcp"}


@pytest.fixture
def record(shared):
    shared[0].write_text("")
    return shared[0]


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_tools_resources_and_prompts_work(desk, http, record, transport):
    desk.start(mcpServers={"metrics": stdio(record) if transport == "stdio" else http})
    listing = await desk.text("mcp_list", Mode.PLAN)
    for entry in ("tool query_metrics", "docs://runbook What to do", "docs://host/{name}", "prompt review(service)"):
        assert entry in listing
    assert await desk.text("query_metrics", metric="load", window={"minutes": 5}) == "load is 42"
    assert await desk.text("mcp_resource", Mode.ASK, uri="docs://host/web1") == "web1 is fine"
    assert await desk.text("mcp_prompt", Mode.READER, name="review", arguments={"service": "shop"}) == "Review shop."
    assert [image.media_type for image in (await desk.call("chart_render")).images] == ["image/png"]
    assert len(flood := await desk.text("flood")) < 13_000 and "[Cut after" in flood
    assert (await desk.call("query_metrics")).failed
    assert "answered with an error" in await desk.text("mcp_resource", uri="docs://nothing")
    assert "$ref" not in str((await toolbox.every_tool(desk.services))["query_metrics"].spec.parameters)


async def test_planning_believes_the_config_and_not_the_server(bot, http, record):
    await bot.start(mcpServers={"metrics": {**http, "read_only": ["query_metrics"]}})
    calls = call("query_metrics", metric="load"), call("drop_index", name="users")
    await bot.say("/plan speed up the database", call("load_tools", name="mcp"), *calls, "Stuck.")
    assert bot.last_results[-2] == "load is 42"
    assert "not available in Plan mode" in bot.last_results[-1]
    assert {"query_metrics", "drop_index"} & set(bot.model.requests[-1].tool_names) == {"query_metrics"}
    assert record.read_text() == ""


async def test_hints_count_when_the_owner_trusts_them(desk, http, record):
    await mcp.prepare(desk.start(mcpServers={"metrics": {**http, "trust_hints": True}}).services)
    assert await desk.text("drop_index", Mode.PLAN, name="a") == "dropped"
    assert "not available" in await desk.text("query_metrics", Mode.PLAN, metric="load")


async def test_a_change_shows_its_arguments_and_waits(bot, http, record):
    await bot.start(mcpServers={"metrics": http}, permissions={"network": "ask"})
    said = await bot.say("drop it", call("mcp_list"))
    said = await bot.tap(said.last, "Allow", call("drop_index", name="users_by_mail"))
    assert '"name": "users_by_mail"' in said.last.text and record.read_text() == ""
    await bot.tap(said.last, "Allow", "Done.")
    assert record.read_text() == "dropped users_by_mail\n"


async def test_a_mask_is_never_sent_in_a_change(desk, http, record):
    await mcp.prepare(desk.start(mcpServers={"metrics": http}).services)
    assert "not the real value" in await desk.text("drop_index", name="[masked:0a1b2c]")
    assert record.read_text() == ""


async def test_names_never_collide_and_headers_go_to_their_own_server(desk, http):
    await mcp.prepare(desk.start(mcpServers={"a": http, "b": {**http, "headers": {"X-Team": "ops"}}}).services)
    assert await desk.text("header", name="x-team") == "unset"
    assert await desk.text("b_header", name="x-team") == "ops"
    assert await desk.text("a_read_file") == "from the server"
    assert (await toolbox.every_tool(desk.services))["read_file"] is toolbox.built_in()["read_file"]


async def test_a_stdio_server_has_no_secrets_is_restarted_and_is_ended(desk, record, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "not-for-servers")
    await mcp.prepare(desk.start(mcpServers={"metrics": stdio(record, env={"REGION": "eu"})}).services)
    assert await desk.text("about_process", name="SHOP_TOKEN") == "unset"
    assert await desk.text("about_process", name="REGION") == "eu"
    os.kill(first := int(await desk.text("about_process")), signal.SIGKILL)
    await until(lambda: not is_running(first))
    assert (second := int(await desk.text("about_process"))) != first
    await desk.services.close()
    assert not is_running(second)


async def test_a_change_that_was_cut_off_is_not_repeated_and_the_server_is_found_again(desk, record):
    port = free_port()
    desk.start(mcpServers={"metrics": {"url": f"http://127.0.0.1:{port}/mcp"}})
    with serving(record, port):
        await until(lambda: answers(port))
        await mcp.prepare(desk.services)
        assert "check whether it happened" in await desk.text("die")
    assert "is not available" in await desk.text("flood")
    assert len(desk.services.problems()) == 1
    with serving(record, port):
        await until(lambda: answers(port))
        assert await desk.text("query_metrics", metric="load") == "load is 42"
    assert record.read_text() == "dying\n" and not desk.services.problems()


async def test_a_call_has_a_deadline(desk, http):
    await mcp.prepare(desk.start(mcpServers={"metrics": http}, limits={"command_seconds": 1}).services)
    assert "did not answer within 1 s" in await desk.text("hang")


async def test_broken_servers_are_reported_and_skipped(desk, http, tmp_path):
    servers = {
        "missing": {"command": str(tmp_path / "nothing")},
        "crashing": {"command": "sh", "args": ["-c", "echo bad key $KEY >&2"], "env": {"KEY": "k3y-0123456789"}},
        "good": http,
    }
    desk.start(mcpServers=servers, limits={"connect_seconds": 60})
    await mcp.prepare(desk.services)
    missing, crashing = map(ENGLISH.tell_plain, desk.services.problems())
    assert "No such file" in missing and "bad key [masked:" in crashing
    assert await desk.text("query_metrics", metric="load") == "load is 42"


async def test_a_silent_server_is_given_up_on_and_ended(desk, tmp_path):
    pid = tmp_path / "pid"
    mute = {"command": "sh", "args": ["-c", f"echo $$ > {pid}; exec cat 3>&1 > /dev/null"]}
    await mcp.prepare(desk.start(mcpServers={"mute": mute}, limits={"connect_seconds": 1}).services)
    assert "no answer within 1 s" in ENGLISH.tell_plain(*desk.services.problems())
    await until(lambda: pid.exists() and pid.read_text())
    await desk.services.close()
    assert not is_running(pid.read_text())


async def test_a_turn_that_uses_no_server_starts_none(bot, tmp_path):
    await bot.start(mcpServers={"idle": {"command": "touch", "args": [str(tmp_path / "started")]}})
    assert (await bot.say("hello", call("list_dir"), "Hi.")).last.text == "Hi."
    assert "mcp" in bot.model.requests[0].system
    assert not (tmp_path / "started").exists() and not bot.app.services.problems()


@given(st.lists(st.tuples(st.text(max_size=70), st.text(max_size=70) | st.just("x" * 70)), max_size=8))
def test_any_names_become_valid_and_distinct(pairs):
    taken = set()
    for server, tool in pairs * 2:
        name = free_name(server, tool, taken)
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) and name not in taken
        taken.add(name)


def test_recursive_and_exploding_schemas_stay_small():
    definitions = {f"n{i}": {"properties": {k: {"$ref": f"#/$defs/n{(i + 1) % 30}"} for k in "abc"}} for i in range(30)}
    schema = portable({"$ref": "#/$defs/n0", "$defs": definitions, "anyOf": []})
    assert set(schema) == {"type", "properties"} and set(schema["properties"]) == set("abc")
    assert "$ref" not in str(schema) and len(str(schema)) < 20_000
