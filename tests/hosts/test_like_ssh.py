"""A command sees what it would see under OpenSSH's own client, however the bot launches it."""

import asyncio
import os
import secrets
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from bot.domain.package_data import data_script
from bot.hosts.commands import LONGEST
from bot.policy.commands.strict import strict
from bot.runs import detached
from tests.fakes.machines import is_running
from tests.fakes.sshd import Sshd, program, require
from tests.fakes.waiting import until

anywhere = pytest.mark.parametrize("site", ["local", "ssh"], indirect=True)
ABSENT = f"absent-{secrets.token_hex(4)}"
PROPERTIES = {
    "folder": "pwd",
    "account": "id",
    "umask": "umask",
    # The depth, the last program and the client's port differ between any two logins.
    "environment": "env | grep -Ev '^(SHLVL|_|SSH_CLIENT|SSH_CONNECTION)=' | sort",
    "input": "wc -c",
    "terminal": "tty || true",
    "descriptors": "ls /dev/fd/",
    "output": "test -p /dev/stdout && echo pipe; echo again > /dev/stdout",
    "signals": "grep -E '^Sig(Ign|Blk)' /proc/self/status",
    "limits": "ulimit -a",
    "priority": "nice",
    "shell": 'echo "${0##*/} $# $BASH_VERSION"',
    "pgrep": f"pgrep -f {ABSENT}",
    "ps": f"ps -Aww -o args | grep '[a]{ABSENT[1:]}'",
    "status": "exit 7",
}


async def as_command(site, command):
    outcome = await site.host.run(command, seconds=60)
    return outcome.exit_code, outcome.text


async def as_check(site, command):
    return await as_command(site, strict(command))


async def as_step(site, command, seconds=60):
    folder = await detached.make_folder(site.host, str(site.folder), "")
    seen = await detached.start(site.host, f"{folder}/1", strict(command), {}, seconds)
    while seen.progress == "running":
        seen = await detached.look(site.host, f"{folder}/1", 5)
    await detached.remove_folder(site.host, folder)
    return seen.exit_code, seen.output


every_way = pytest.mark.parametrize("launch", [as_command, as_check, as_step])


@pytest.fixture(autouse=True)
def _linux():
    require(Path("/proc/self").exists(), "/proc")


@pytest.mark.parametrize("site", ["ssh"], indirect=True)
@pytest.mark.parametrize("name", PROPERTIES)
async def test_a_command_sees_what_it_sees_under_ssh(site, plain_server, name):
    server = plain_server
    client = [program("ssh"), "-nF", "/dev/null", "-i", server.key_file, "-p", str(server.port)]
    client += ["-o", f"UserKnownHostsFile={server.known_hosts}", f"{server.user}@{server.address}"]
    # On one machine the client's own arguments are in the process list too, so the command comes from a file.
    (script := site.folder / "script").write_text(PROPERTIES[name])
    done = await asyncio.to_thread(subprocess.run, [*client, f". {script}"], capture_output=True, text=True)
    for launch in (as_command, as_check, as_step):
        assert await launch(site, PROPERTIES[name]) == (done.returncode, done.stdout + done.stderr), launch


@anywhere
@every_way
async def test_a_search_of_the_processes_finds_no_launcher(site, launch):
    assert await launch(site, f"pgrep -f '{ABSENT}|{site.folder}' || echo none; echo done") == (0, "none\ndone\n")


@anywhere
@every_way
@pytest.mark.sampled(one_in=3)
async def test_a_service_keeps_writing_after_its_command_and_the_connection(site, launch):
    beats = site.folder / "beats"
    service = f"echo $$ > {site.folder}/pid; while echo out && echo err >&2; do echo >> {beats}; sleep 0.05; done"
    code, output = await launch(site, f"nohup sh -c {shlex.quote(service)} & echo started")
    await until(beats.exists)
    pid = int((site.folder / "pid").read_text())
    try:
        assert code == 0 and "started" in output
        await site.host.close()
        before = beats.stat().st_size
        await until(lambda: beats.stat().st_size > before + 10 or not is_running(pid))
        assert is_running(pid)
        assert not [each for each in open_files() if each.startswith(str(site.folder)) and "(deleted)" in each]
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("shell", ["dash", "busybox"])
@pytest.mark.sampled(one_in=2)
async def test_a_host_with_only_busybox_tools_and_no_bash_does_the_same(tmp_path, fleet_of, shell):
    (tools := tmp_path / "bin").mkdir()
    for name in subprocess.check_output([program("busybox"), "--list"], text=True).split():
        (tools / name).symlink_to(program(shell if name == "sh" else "busybox"))
    if not (tools / "nohup").exists():
        (tools / "nohup").symlink_to(program("nohup"))
    with Sshd(tmp_path, extra_config=f"SetEnv PATH={tools} HOME={tmp_path}") as server:
        site = SimpleNamespace(host=fleet_of({"web1": server.config}).get("web1"), folder=tmp_path)
        for launch in (as_check, as_step):
            assert await launch(site, 'echo "${BASH-none}"; yes | head -1; (exit 3) | cat; echo late') == (
                3,
                "none\ny\n",
            )
            assert await launch(site, PROPERTIES["ps"].replace("-Aww ", "")) == (1, "")
            await test_a_service_keeps_writing_after_its_command_and_the_connection(site, launch)
            (tmp_path / "beats").unlink()
        await test_a_flood_leaves_its_start_and_end_on_the_disk_and_runs_to_its_end(site)
        await test_a_step_keeps_its_last_words_when_its_time_is_up(site)


def open_files():
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            yield from [str(each.readlink()) for each in (process / "fd").iterdir()]


@anywhere
async def test_a_quiet_service_holds_no_file_of_the_run(site):
    _, output = await as_step(site, "sleep 300 & echo $!")
    try:
        await until(lambda: not any(each.startswith(str(site.folder)) for each in open_files()), 5)
    finally:
        os.kill(int(output), signal.SIGKILL)


@anywhere
async def test_a_flood_leaves_its_start_and_end_on_the_disk_and_runs_to_its_end(site):
    step = site.folder / "1"
    command = f"echo first; yes | head -c 30000000; du -sk {step} > {site.folder}/used; echo last"
    await detached.start(site.host, str(step), command, {}, 120)
    seen, kept = await detached.look(site.host, str(step), 120), (step / "output").read_bytes()
    assert seen.exit_code == 0 and seen.output.endswith("y\nlast\n")
    assert kept.startswith(b"first\ny\n") and kept.count(b"output cut") == 1 and len(kept) < 1_100_000
    assert int((site.folder / "used").read_text().split()[0]) < 4000


@anywhere
async def test_the_longest_command_starts_whatever_quoting_it_needs(site):
    command = "echo ran #".ljust(LONGEST, "'")
    assert (await detached.start(site.host, f"{site.folder}/1", command, {}, 60)).output == "ran\n"


@anywhere
async def test_a_step_keeps_its_last_words_when_its_time_is_up(site):
    assert await as_step(site, "trap 'echo bye; exit' TERM; echo hello; sleep 300 & wait", 1) == (None, "hello\nbye\n")


@anywhere
@pytest.mark.parametrize("stopped", [False, True])
async def test_a_step_that_the_first_release_started_is_still_observed(site, stopped):
    step = await detached.make_folder(site.host, str(site.folder), "") + "/1"
    supervisor = (Path(__file__).parent / "released_supervisor.sh").read_text()
    command = f"echo begun; until [ -e {site.folder}/go ]; do sleep 0.1; done; exit 4"
    arguments = "sh", "-c", supervisor, "planbot", step, "60", "bash", command
    old = await asyncio.create_subprocess_exec(*arguments, start_new_session=True)
    await until(lambda: Path(step, "output").exists() and Path(step, "output").read_text())
    assert await detached.look(site.host, step) == detached.Sighting("running", None, "begun\n")
    if stopped:
        assert (await detached.stop(site.host, step)).progress == "stopped"
    else:
        (site.folder / "go").touch()
        assert await detached.look(site.host, step, 20) == detached.Sighting("failed", 4, "begun\n")
    await old.wait()


def test_a_family_is_listed_with_parents_before_their_children():
    chain = "sh -c 'sleep 300 & wait' & sh -c 'sleep 300 & sleep 300 & wait' & sleep 1; echo ready; wait"
    with subprocess.Popen(["sh", "-c", chain], stdout=subprocess.PIPE, start_new_session=True) as leader:
        try:
            leader.stdout.readline()
            script = f"{data_script('hosts/family.sh')}leader={leader.pid}; family"
            listed = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout.split()
            parents = [Path(f"/proc/{each}/stat").read_text().split()[3] for each in listed]
        finally:
            os.killpg(leader.pid, signal.SIGKILL)
    assert listed[0] == str(leader.pid)
    assert len(listed) >= 4
    assert all(parent in listed[:place] for place, parent in enumerate(parents) if place)
