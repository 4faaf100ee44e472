import asyncio
import difflib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.agent import gate
from bot.app import services_for
from bot.config.schema import Config
from bot.domain.chat import Address
from bot.domain.transcript import ToolCall
from bot.domain.turn import Mode, Turn
from bot.integrations import patch
from bot.integrations.git import GitFailed, Repository
from bot.policy.permissions import Verdict
from bot.store.conversations import Conversation
from bot.tools.context import Context, edits_scope
from tests.fakes.model import call
from tests.fakes.rig import ALWAYS
from tests.fakes.waiting import until

GIT_INIT = "git init -qb main; git config user.name t; git config user.email t@example.com"


class Tools:
    def __init__(self, home):
        servers = {
            "jedi": {"command": [str(Path(sys.executable).with_name("jedi-language-server"))], "extensions": "py"},
            "bad": {"command": ["sh", "-c", "touch made; exit 3"], "extensions": "bad"},
        }
        model = {"provider": "openai-compatible", "base_url": "http://127.0.0.1:1", "name": "unused"}
        self.root = home / "work"
        self.services = services_for(
            Config(workspace=self.root, state_dir=home / "s", language_servers=servers, model=model)
        )

    async def __call__(self, tool, mode=Mode.AGENT, chat="1", **arguments):
        context = Context(self.services, Turn(Address("t", chat), "s", mode, "p", "t"), Conversation("s"))
        self.cleared = await gate.examine(ToolCall("1", tool, json.dumps(arguments)), context)
        return (self.cleared if isinstance(self.cleared, gate.Failure) else await gate.run(self.cleared, context)).text

    def sh(self, line):
        return subprocess.check_output(line, shell=True, cwd=self.root, text=True)


@pytest.fixture
async def tools(tmp_path):
    yield (tools := Tools(tmp_path))
    await tools.services.close()
    tools.services.database.close()


@given(*[st.lists(st.sampled_from(["", " x", "-y", *"abcdefgh"]), min_size=1, max_size=25, unique=True)] * 2)
def test_a_diff_applies_whatever_its_line_numbers(old, new):
    if old != new:
        diff = re.sub("@@.*@@", "@@ -7,1 +9,1 @@", "\n".join(difflib.unified_diff(old, new, "a/f", "b/f", lineterm="")))
        assert patch.apply("\n".join(old) + "\n", patch.parse(diff)[0].hunks) == "\n".join(new) + "\n"


async def test_a_patch_is_all_or_nothing(tools):
    tools.sh(r"printf 'a\r\nb\r\nb\r\n' > f; echo x > g")
    start = "*** Begin Patch\n*** Delete File: g\n*** Update File: f\n@@\n"
    assert "several places" in await tools("apply_patch", patch=start + "-b\n+c")
    assert "Nothing was changed" in await tools("apply_patch", patch=start + "-a\n+c\n*** Add File: f/under\n+1")
    assert tools.sh("cat f g") == "a\nb\nb\nx\n"
    await tools("apply_patch", patch=start + "-a\n+c\n*** End Patch")
    assert tools.cleared.effect.permissions == ("write", "delete")
    assert (tools.root / "f").read_bytes() == b"c\r\nb\r\nb\r\n" and tools.sh("ls") == "f\n"


async def test_a_move_keeps_the_mode_never_overwrites_and_can_be_undone(tools):
    tools.sh("echo 1 > a; chmod 750 a; echo 2 > b")
    assert "already exists" in await tools("move_file", path="a", to="b")
    assert "file's name" in await tools("move_file", path="a", to="d/") and isinstance(tools.cleared, gate.Failure)
    await tools("move_file", path="a", to="c")
    assert (tools.root / "c").stat().st_mode & 0o777 == 0o750
    await tools.services.snapshots.restore(edits_scope("t:1:"))
    assert tools.sh("ls") == "a\nb\n"


async def test_background_commands_keep_to_their_conversation_and_rights(tools):
    said = await tools("start_command", command="touch x; sleep 60")
    id = re.search(r"Command (\w+) is running", said)[1]
    assert "has no command" in await tools("command_output", chat="2", id=id)
    assert "Refused" in await tools("stop_command", Mode.PLAN, id=id)
    assert "was stopped" in await tools("stop_command", id=id)
    id = re.search(r"\[Command (\w+)", await tools("start_command", Mode.PLAN, command="touch y"))[1]
    assert "is running" not in await tools("command_output", Mode.PLAN, id=id, wait=30)
    assert not (tools.root / "y").exists()


async def test_git_commits_only_what_is_named_and_asks_for_hooks_and_steering(tools):
    tools.sh(f"{GIT_INIT}; touch a b AGENTS.md")
    tools.sh("git add b")
    assert "Committed" in await tools("git_change", action="commit", message="-x $(id)", paths=["a"])
    assert tools.sh("git log --format=%B --name-only").split() == ["-x", "$(id)", "a"]
    assert "$(id)" in await tools("git_inspect", Mode.PLAN, action="log")
    assert "Not run" in await tools("git_inspect", action="diff", ref="--output=x")
    assert "not available" in await tools("git_change", Mode.PLAN, action="new_branch", ref="n")
    assert await tools("git_change", action="new_branch", ref="n") == "On branch n."
    await tools("git_change", action="commit", message="m", paths=["AGENTS.md", "b"])
    assert await tools("git_change", action="checkout", ref="main") == "On branch main."
    assert tools.cleared.ruling.owner_only
    tools.sh("cd .git/hooks; echo 'touch ran' > post-checkout; chmod +x post-checkout; git config filter.f.clean cat")
    said = await tools("git_change", action="new_branch", ref="h")
    assert "post-checkout" in said and "filter.f.clean" in said and not (tools.root / "ran").exists()
    await tools("git_change", action="new_branch", ref="h", hooks=True)
    assert tools.cleared.ruling.verdict is Verdict.ASK and (tools.root / "ran").exists()


async def test_the_graph_reads_every_language_and_only_what_changed(tools):
    sources = {"py": "def f(): g()", "go": "package p\nfunc f() { g() }", "rs": "fn f() { g(); }", "sh": "f() { g; }"}
    sources |= dict.fromkeys(("js", "ts", "tsx"), "function f() { g() }")
    sources |= {"java": "class A { void f() { g(); } }", "c": "int f() { g(); }"}
    for suffix, text in sources.items():
        (tools.root / f"m.{suffix}").write_text(text + "\n")
    tools.sh("echo 'def g(): 1' | tee g.py no.py ../out.py; echo /no.py > .gitignore; ln -s ../out.py link.py")
    said = await tools("code_graph", Mode.PLAN, action="explore", name="g")
    assert all(f"m.{suffix}:" in said for suffix in sources) and "def g(): 1" in said, said
    assert "no.py" not in said and "link.py" not in said
    tools.sh("echo 'def near(): g()\ndef top(): near()' >> m.py")
    assert "just now: 1." in await tools("code_graph", action="status")
    assert "2 steps away:\n  m.py:3 top" in await tools("code_graph", action="impact", name="g")


async def test_language_servers_answer_from_the_sandbox_and_broken_ones_are_skipped(tools, monkeypatch):
    monkeypatch.setattr("bot.tools.code.AFTER_EDIT_SECONDS", 60)  # on a busy machine, the real wait can run out
    (tools.root / "a.py").write_text('def add():\n    "Adds up."\nadd()\n')
    (tools.root / "b.py").write_text("from a import add\nclass C:\n    def m(self): return add()\n")
    (tools.root / "a.bad").touch()
    assert await tools("lsp", Mode.PLAN, action="definition", path="a.py", name="add", line=3) == "a.py:1: def add():"
    assert "Adds up." in await tools("lsp", Mode.ASK, action="hover", path="b.py", name="add", line=3)
    places = await tools("lsp", action="references", path="a.py", name="add")
    assert re.findall(r"(?m)^\S+:\d", places) == ["a.py:1", "a.py:3", "b.py:1", "b.py:3"], places
    assert "2: class C\n  3: method m" in await tools("lsp", action="symbols", path="b.py")
    assert "occurs on line 2" in await tools("lsp", action="hover", path="b.py", name="add", line=2)
    assert "a.py:3: error" in await tools("apply_patch", patch="--- a/a.py\n+++ b/a.py\n@@\n-add()\n+add(])")
    assert await tools("edit_file", path="a.py", old="add(])", new="add()") == "Changed a.py."
    await asyncio.to_thread(os.truncate, tools.root / "b.py", 30_000_000)  # open in the server, and now too large
    said = await tools("edit_file", path="a.py", old="add():", new="add(]):")
    assert said.startswith("Changed a.py.\na.py:1: error"), said
    assert "skipped" in await tools("lsp", Mode.PLAN, action="symbols", path="a.bad")
    assert len(tools.services.problems()) == 1 and not (tools.root / "made").exists()


async def test_files_and_git_on_a_host_through_the_whole_bot(bot, web1):
    await bot.start(hosts=web1, permissions=ALWAYS, secrets={"db": "s3cret-value-123"})
    await asyncio.to_thread(subprocess.run, GIT_INIT, shell=True, cwd=bot.server, check=True)
    (old := bot.server / "old").write_text("key s3cret-value-123\nport 1\n")
    diff = f"*** Update File: {old}\n*** Move to: {old}2\n@@\n-port 1\n+port 2"
    await bot.say(
        "go",
        call("apply_patch", patch=diff, host="web1"),
        call("move_file", path=f"{old}2", to=f"{old}3", host="web1"),
        call("git_change", action="commit", message="m", paths="old3", repo=str(bot.server), host="web1"),
        call("git_inspect", action="show", repo=str(bot.server), host="web1"),
    )
    assert "+port 2" in bot.last_results[-1], bot.last_results
    assert (bot.server / "old3").read_text() == "key s3cret-value-123\nport 2\n"
    assert "s3cret-value-123" not in bot.model_saw()


async def test_what_hangs_is_ended_at_the_limit(bot):
    servers = {"mute": {"command": "sleep 60", "extensions": ".x"}}
    await bot.start(language_servers=servers, limits={"command_seconds": 1, "step_seconds": 1})
    (bot.workspace / "a.x").touch()

    def follow(request):
        return call("command_output", id=re.search(r"Command (\w+)", request.tool_results[0])[1], wait=1)

    asked = call("lsp", action="symbols", path="a.x")
    await bot.say("go", call("start_command", command="sleep 60"), asked, follow)
    assert "did not answer" in bot.last_results[1] and "1 s limit" in bot.last_results[2], bot.last_results


async def test_an_edit_is_reported_as_done_whatever_the_server_answers(tools, monkeypatch):
    async def nonsense(*_):
        raise KeyError("range")

    monkeypatch.setattr("bot.tools.code._faults", nonsense)
    assert await tools("write_file", path="a.py", content="1") == "Created a.py."


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True, check=False).stdout
    return state.strip()[:1] not in ("", "Z")


async def child_in(file):
    await until(lambda: file.exists() and file.read_text().endswith("\n"))
    return file.read_text().strip()


async def test_stop_ends_this_chats_background_commands_with_their_children(bot):
    await bot.start(permissions=ALWAYS)
    for chat in (1, 2):
        await bot.say("go", call("start_command", command=f"sleep 60 & echo $! > pid{chat}; wait"), chat=chat)
    mine, other = [await child_in(bot.workspace / name) for name in ("pid1", "pid2")]
    assert is_alive(mine)
    assert "Stopped" in (await bot.say("/stop")).text
    await until(lambda: not is_alive(mine))
    assert is_alive(other)


async def test_a_command_whose_start_is_cancelled_does_not_run_on(tools, monkeypatch):
    monkeypatch.setattr("bot.tools.background.FIRST_LOOK_SECONDS", 60)
    starting = asyncio.create_task(tools("start_command", command="sleep 60 & echo $! > pid; wait"))
    child = await child_in(tools.root / "pid")
    starting.cancel()
    await until(lambda: not is_alive(child))


async def test_a_flooding_command_gives_its_end(tools):
    said = await tools("start_command", command="seq 100000")
    said += await tools("command_output", id=re.search(r"\[Command (\w+)", said)[1], wait=30)
    assert "[Earlier output left out.]" in said and "99999\n100000\n" in said and "exit code 0" in said
    assert len(said) < 25_000


def with_hook(tools, name, script):
    tools.sh(f"{GIT_INIT}; echo 1 > old; git add old; git commit -qm first; echo 2 | tee old new staged")
    tools.sh("git add staged")
    (hook := tools.root / ".git/hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
    hook.chmod(0o755)
    return tools.sh("git ls-files --stage")


async def test_a_failed_commit_leaves_the_index_as_it_was(tools):
    before = with_hook(tools, "pre-commit", "echo Not today.; exit 1")
    for paths, reason in ((["old", "new"], "Not today."), (["new", "absent"], "absent")):
        assert reason in await tools("git_change", action="commit", message="m", paths=paths, hooks=True)
        assert tools.sh("git ls-files --stage") == before


async def test_a_stopped_commit_leaves_the_index_as_it_was(tools):
    before = with_hook(tools, "pre-commit", "echo $$ > .git/pid; sleep 60")
    committing = asyncio.create_task(tools("git_change", action="commit", message="m", paths=["new"], hooks=True))
    await child_in(tools.root / ".git/pid")
    committing.cancel()
    await asyncio.wait([committing])
    assert tools.sh("git ls-files --stage") == before


async def test_a_commit_that_was_made_is_not_unstaged_when_git_then_dies(tools):
    with_hook(tools, "post-commit", "kill $PPID")
    with pytest.raises(GitFailed):
        await Repository(tools.services.inventory.get(""), str(tools.root), 60, trusted=True).commit("m", ["new"])
    assert tools.sh("git status --short") == " M old\nA  staged\n"
