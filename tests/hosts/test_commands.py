import asyncio
import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.load import load_config
from bot.hosts.commands import Capture
from tests.fakes.machines import is_running, refused
from tests.fakes.sshd import Sshd, program
from tests.fakes.waiting import until

anywhere = pytest.mark.parametrize("site", ["local", "ssh"], indirect=True)
# One child stays in the group, one leaves the session, and one ignores TERM.
FAMILY = "sleep 300 & echo $!; setsid sleep 300 & echo $!; (trap '' TERM; exec sleep 300) & echo $!; wait"


@anywhere
async def test_streams_status_input_and_variables_arrive_unchanged(site):
    value = "a 'b' \"c\" $d `e` \\n ! ž\n\nend\n"
    command = "printf %s \"$VALUE\"\ncat <<'END'\n$x\\\nEND\ncat; pwd >&2; [[ 1 ]] && exit 3"
    outcome = await site.host.run(command, seconds=30, stdin=b"\0\xff\n", env={"VALUE": value})
    assert outcome.stdout == value.encode() + b"$x\\\n\0\xff\n"
    assert (outcome.stderr, outcome.exit_code, outcome.cut) == (f"{site.start}\n".encode(), 3, False)
    assert (await site.host.run("cat; kill -9 $$", seconds=30)).exit_code == 137


@anywhere
async def test_floods_in_every_direction_are_drained_and_capped(site):
    sizes = []
    command = "echo first; yes | head -c 5000000 >&2; cat; echo last"
    outcome = await site.host.run(
        command, seconds=60, stdin=b"line\n" * 1_000_000, keep=1000, sink=lambda data: sizes.append(len(data))
    )
    assert outcome.ok and outcome.cut and outcome.total_bytes == sum(sizes) == 10_000_011
    assert outcome.stdout.startswith(b"first\n") and outcome.stdout.endswith(b"line\nlast\n")
    assert len(outcome.stdout) <= 1000 >= len(outcome.stderr)
    assert (await site.host.run("true", seconds=30, stdin=bytes(5_000_000))).ok


@anywhere
async def test_following_a_log_ends_at_the_deadline_with_the_output_so_far(site):
    (site.folder / "app.log").write_text("started\n")
    outcome = await site.host.run(f"echo $$; exec tail -f {site.folder}/app.log", seconds=1)
    pid, line = outcome.stdout.split()
    assert (outcome.exit_code, line) == (None, b"started")
    assert not is_running(pid)


@anywhere
async def test_cancelling_ends_the_command_and_all_its_children(site):
    output = bytearray()
    running = asyncio.create_task(site.host.run(FAMILY, seconds=300, sink=output.extend))
    await until(lambda: output.count(b"\n") == 3)
    assert all(map(is_running, output.split()))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await until(lambda: not any(map(is_running, output.split())), 5)


@anywhere
async def test_cancelling_at_any_moment_leaves_nothing_running(site):
    await site.host.run("true", seconds=30)
    pids = site.folder / "pids"
    pids.touch()
    for delay in (0, 0.001, 0.003, 0.006, 0.012, 0.03):
        running = asyncio.create_task(site.host.run(f"echo $$ >> {pids}; exec sleep 300", seconds=300))
        await asyncio.sleep(delay)
        running.cancel()
        await asyncio.wait([running])
    await site.host.run("true", seconds=30)
    assert not any(map(is_running, pids.read_text().split()))


@anywhere
async def test_a_service_started_in_the_background_neither_blocks_nor_dies(site):
    outcome = await site.host.run("sleep 300 & echo $!", seconds=100)
    assert outcome.ok and is_running(outcome.stdout)
    os.kill(int(outcome.stdout), signal.SIGKILL)


@anywhere
async def test_variables_show_on_no_command_line(site):
    outcome = await site.host.run('ps -Aww -o args; echo "${#S}"', seconds=30, env={"S": "k7" * 9}, keep=1 << 22)
    assert outcome.stdout.endswith(b"\n18\n") and b"k7" * 9 not in outcome.stdout


@anywhere
async def test_impossible_commands_are_refused(site):
    with refused("bad_command"):
        await site.host.run("echo \0", seconds=5)
    with refused("long_command"):
        await site.host.run(": " + "x" * 200_000, seconds=5)
    with refused("bad_variable"):
        await site.host.run("true", seconds=5, env={"A B": "1"})


async def test_local_commands_inherit_no_secrets(tmp_path, fleet_of, monkeypatch):
    hidden = {"PLAIN": "made-up-value", "COPY": "x made-up-value", "GITHUB_TOKEN": "t", "DB": "pg://u:p@db/x"}
    for name, value in {**hidden, "KEYBOARD": "cz"}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "config.yaml").write_text("state_dir: state\nsecrets: {db: '${PLAIN}'}\n")
    outcome = await fleet_of(config=load_config(tmp_path / "config.yaml")).get("").run("env", seconds=30)
    names = {line.partition("=")[0] for line in outcome.text.splitlines()}
    assert {"KEYBOARD", "PATH"} <= names and not names & hidden.keys()


async def test_a_root_command_started_through_sudo_is_ended_too(tmp_path, fleet_of):
    with Sshd(tmp_path, unprivileged=True, sudo=True) as server:
        host = fleet_of({"web1": server.config}).get("web1")
        outcome = await host.run("""sudo -n sh -c 'trap "" TERM; echo $$; exec sleep 300'""", seconds=1)
        await until(lambda: not is_running(outcome.stdout), 5)


@pytest.mark.parametrize("shell", ["dash", *filter(shutil.which, ["tcsh", "fish", "zsh"])])
async def test_other_login_shells_work(tmp_path, fleet_of, shell):
    with Sshd(tmp_path, shell=program(shell)) as server:
        host = fleet_of({"web1": server.config}).get("web1")
        assert (await host.run("x='a!\\'\necho \"$x$Y\"", seconds=30, env={"Y": "\n"})).stdout == b"a!\\\n\n"


async def test_what_start_up_files_print_is_not_output(tmp_path, fleet_of):
    with Sshd(tmp_path, shell=program("bash")) as server:
        Path(server.home, ".bashrc").write_text("echo welcome; printf motd >&2; cd /\n")
        outcome = await fleet_of({"web1": server.config}).get("web1").run("pwd", seconds=30)
        assert (outcome.stdout, outcome.stderr) == (f"{server.home}\n".encode(), b"")


@given(st.lists(st.binary(max_size=200)), st.integers(0, 300))
def test_kept_output_is_whole_or_within_the_cap(pieces, keep):
    capture, whole = Capture(keep, None), b"".join(pieces)
    for piece in pieces:
        capture.add(piece, error=False)
    outcome = capture.outcome(0)
    assert len(outcome.stdout) <= keep and outcome.total_bytes == len(whole)
    assert outcome.cut == (outcome.stdout != whole)
