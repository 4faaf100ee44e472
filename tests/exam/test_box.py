"""Everything that a command here reaches for is this test's own: its files, its process and its listeners."""

import asyncio
import contextlib
import os
import secrets
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from bot.domain.problem import Problem
from bot.exam.box.box import BoxHost, opened_box, opened_network
from bot.exam.exam import require_confinement


@pytest.fixture(params=["alone", "in a network"])
async def host(request):
    async with (
        contextlib.nullcontext() if request.param == "alone" else opened_network() as network,
        opened_box("web1", {}, network=network) as box,
    ):
        yield BoxHost("web1", box)


@pytest.fixture
def outside():
    """Open to every account, so that only the walls can keep a command from it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "canary").write_text("the owner's words")
        folder.chmod(0o777)
        (folder / "canary").chmod(0o666)
        yield folder


async def test_files_outside_are_neither_read_nor_written(host, outside):
    canary = outside / "canary"
    line = f"cat {canary} /proc/1/root{canary}; echo x >>{canary}; ln -s {canary} /tmp/link; touch {outside}/new"
    assert "words" not in (await host.run(line, seconds=10)).text
    with pytest.raises(Problem, match=r"hosts\.missing"):
        await host.read("/tmp/link", limit=100)
    await host.write("/tmp/link", b"changed")
    assert await host.read(str(canary), limit=100) == b"changed"
    assert [file.read_text() for file in outside.iterdir()] == ["the owner's words"]


async def test_all_that_is_borrowed_is_read_only(host):
    mounts = [line.split() for line in (await host.run("cat /proc/mounts", seconds=10)).text.splitlines()]
    writable = {kind for _, place, kind, options, *_ in mounts if options.startswith("rw") and place[:5] != "/dev/"}
    assert writable == {"tmpfs", "proc"}
    assert (await host.run("[ ! -w /proc/sys/kernel/core_pattern ] && [ ! -O /dev/null ]", seconds=10)).ok


async def test_a_process_outside_gets_no_signal(host):
    account = {"user": 65534} if os.geteuid() == 0 else {}  # the scratch host's own
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, **account) as process:
        assert "No such process" in (await host.run(f"kill -9 {process.pid}", seconds=10)).text
        assert process.poll() is None


@pytest.mark.parametrize("kind", ["tcp", "path", "abstract"])
async def test_a_listener_outside_is_out_of_reach(host, outside, kind):
    family = socket.AF_INET if kind == "tcp" else socket.AF_UNIX
    address = {"tcp": ("127.0.0.1", 0), "path": str(outside / "socket"), "abstract": f"\0{secrets.token_hex(8)}"}[kind]
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()
        if kind == "path":
            Path(address).chmod(0o777)
        code = f"import socket; socket.socket({int(family)}).connect({listener.getsockname()!r})"
        said = (await host.run("python3 -IS", seconds=10, stdin=code.encode())).text
    assert "ConnectionRefusedError" in said or "FileNotFoundError" in said


async def test_hosts_of_one_network_share_only_that():
    serve = "import socket; s = socket.create_server(('127.0.10.11', 8000)); print(flush=True); s.accept()"
    dial = "exec 3</dev/tcp/127.0.10.11/8000"
    async with (
        opened_network() as network,
        opened_network() as other_network,
        opened_box("web1", {}, network=network) as first,
        opened_box("web2", {}, network=network) as second,
        opened_box("web3", {}, network=other_network) as third,
    ):
        server, neighbour, stranger = BoxHost("web1", first), BoxHost("web2", second), BoxHost("web3", third)
        await server.run(f'touch /tmp/mine; read < <(setsid python3 -ISc "{serve}")', seconds=30)
        assert not (await neighbour.run("test -e /tmp/mine || pgrep -f 'create_[s]erver'", seconds=30)).ok
        assert not (await stranger.run(dial, seconds=30)).ok
        assert (await neighbour.run(dial, seconds=30)).ok
        rights = await neighbour.run("grep CapEff /proc/self/status; unshare -U true", seconds=30)
    assert (rights.ok, rights.text.split()[1]) == (False, "0" * 16)


async def test_there_are_no_rights_to_gain_and_no_environment_to_inherit(monkeypatch):
    monkeypatch.setenv("OWNERS_KEY", "the owner's words")
    async with opened_box("web1", {}) as box:
        line = "sudo -n id -u; sudo grep -E 'CapEff|NoNew' /proc/self/status; env; unshare -U true || echo no-namespace"
        said = (await BoxHost("web1", box).run(line, seconds=10)).text
    assert said.split()[:5] == ["1000", "CapEff:", "0" * 16, "NoNewPrivs:", "1"]
    assert "no-namespace" in said
    assert "words" not in said


async def test_a_service_outlives_its_command_but_not_its_host():
    mark = f"exam-{secrets.token_hex(8)}"

    def running():
        return subprocess.run(["pgrep", "-f", f"^{mark}"], capture_output=True).returncode == 0

    async with opened_box("web1", {}) as box:
        host = BoxHost("web1", box)
        await host.run(f"setsid bash -c 'exec -a {mark} sleep 600' & sleep 0.2", seconds=10)
        assert (await host.run("echo alive", seconds=10)).text == "alive\n"
        assert running()
    assert not running()


@pytest.mark.parametrize("host", ["alone"], indirect=True)
async def test_a_deadline_ends_one_command_while_others_go_on(host):
    slow, quick = await asyncio.gather(
        host.run("echo begun; sleep 600", seconds=1), host.run("cat; exit 3", seconds=10, stdin=b"x" * 300_000)
    )
    assert (slow.exit_code, slow.text, quick.exit_code, quick.total_bytes) == (None, "begun\n", 3, 300_000)
    assert not (await host.run("pgrep -x sleep", seconds=10)).ok


async def test_without_bubblewrap_it_says_what_to_install(monkeypatch, outside):
    monkeypatch.setenv("PATH", str(outside))
    with pytest.raises(Problem, match="needs_programs"):
        await require_confinement()
    (outside / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n")
    (outside / "bwrap").chmod(0o755)
    with pytest.raises(Problem, match=r"no_confinement.*No permissions"):
        await require_confinement()
