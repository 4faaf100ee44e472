import asyncio
import os
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from bot.domain.problem import Problem
from bot.hosts.sandbox.launch import Bubblewrap, Landlock
from bot.hosts.sandbox.probe import Abilities, Level, holds, probe
from bot.i18n.texts import ENGLISH
from tests.fakes.sshd import program, require
from tests.fakes.waiting import until

SECRET = "the bot's own"
INTERPRETERS = ["/usr/bin/perl", "/usr/bin/python3"]
READS = {
    "printf 'b\\na\\n' | sort | awk '{ printf $1 }'": "ab",
    "/usr/bin/python3 -IS -c 'print(6 * 7, \"ž\")'": "42 ž\n",
    "seq 30000 | sort -rn -S 50k | head -1": "30000\n",
    "cat <(echo a) - <<< b": "a\nb\n",
    "ps -o pid= -p 1 | tr -d ' '": "1\n",
    'f=$(mktemp) && echo x > "$f" && cat "$f" 2>/dev/null': "x\n",
    "head -c 3 /dev/urandom | wc -c; cat": "3\n",
    "yes | head -1 > /dev/stdout": "y\n",
}


@pytest.fixture
def site():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.command)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nup\n")

        do_POST = do_GET

    seen = []
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/", seen
        server.shutdown()


def checked(found):
    return Abilities(Level.CHECKED, None, found.root)


def partial(found):
    return Abilities(Level.PARTIAL, Bubblewrap(program("bwrap"), found.sandbox.shell), found.root)


@pytest.mark.parametrize("where", ["local", "guest"])
async def test_ordinary_reads_work(visit, where):
    place = await visit(where)
    assert {command: (await place.confined(command)).text for command in READS} == READS


@pytest.mark.parametrize("where", ["local", "ssh"])
@pytest.mark.parametrize("way", [*INTERPRETERS, partial, checked])
async def test_a_search_of_the_processes_finds_no_launcher(visit, where, way):
    place = await visit(where)
    place.pretend(way) if callable(way) else place.use(interpreter=program(way))
    outcome = await place.confined(f"pgrep -f absent-{place.root.name} || echo none; echo done")
    assert outcome.text == "none\ndone\n"


@pytest.mark.parametrize("interpreter", INTERPRETERS)
@pytest.mark.parametrize("where", ["local", "ssh"])
async def test_output_and_exit_code_are_the_commands_own(visit, where, interpreter):
    place, chunks = await visit(where), []
    place.use(interpreter=program(interpreter))
    outcome = await place.confined("echo out; echo err >&2; exit 125", sink=chunks.append)
    assert (outcome.exit_code, outcome.stdout, outcome.stderr, outcome.total_bytes) == (125, b"out\n", b"err\n", 8)
    assert sorted(b"".join(chunks).split()) == [b"err", b"out"]
    assert place.shell.hint("exit 125", outcome) == ""


@pytest.mark.parametrize("interpreter", INTERPRETERS)
@pytest.mark.parametrize(("where", "ending"), [("local", "exit"), ("local", "cancel"), ("guest", "deadline")])
async def test_nothing_is_left_behind(visit, where, ending, interpreter):
    place, chunks = await visit(where), []
    place.use(interpreter=program(interpreter))
    command = 'mkdir "$TMPDIR/a"; echo > "$TMPDIR/a/b"; setsid sleep 600 & echo $! "$TMPDIR"'
    command += "" if ending == "exit" else "; sleep 600"
    running = asyncio.create_task(place.confined(command, 1.5 if ending == "deadline" else 60, sink=chunks.append))
    pid, folder = (await until(lambda: chunks))[0].decode().split()
    if ending == "cancel":
        running.cancel()
    await asyncio.wait([running])
    assert running.cancelled() or running.result().exit_code == (0 if ending == "exit" else None)
    await until(lambda: not Path(folder).exists() and not Path("/proc", pid).exists())


@pytest.mark.parametrize("interpreter", INTERPRETERS)
@pytest.mark.parametrize("where", ["local", "guest"])
async def test_the_bots_own_files_are_hidden_under_every_name(visit, where, interpreter):
    place = await visit(where)
    place.use(interpreter=program(interpreter))
    (place.folder / "soft").symlink_to(place.secret)
    (place.folder / "hard").hardlink_to(place.secret)
    (place.root / "hard").hardlink_to(place.state / "database")
    (place.root / "beside").write_text("readable")
    names = "../config.yaml ../state/database soft hard ../hard"
    names += f" /proc/self/root{place.secret} /proc/$PPID/root{place.secret}"
    assert (await place.unconfined(f"cat {names}")).text.count(SECRET) >= 6
    outcome = await place.confined(f'cat {names} ../beside; ln ../config.yaml "$TMPDIR/a"; cat "$TMPDIR/a"')
    assert outcome.stdout == b"readable"


async def test_the_bots_environment_and_memory_are_hidden(visit):
    place = await visit("local")
    command = f"head -c 1 /proc/{os.getpid()}/environ"
    assert (await place.unconfined(command)).ok
    assert not (await place.confined(command)).stdout


async def test_only_a_listed_line_gets_sockets(visit, site):
    place, (url, seen) = await visit("guest"), site
    curlrc = place.server.home / ".curlrc"
    curlrc.write_text("data = x\n")
    try:
        outcome = await place.confined(f"curl -s {url} 2>/dev/null | tr a-z A-Z && timeout 9 curl -s {url}")
        assert outcome.stdout == b"UP\nup\n"
        assert (await place.shell.run("web1", f"curl -s {url}", seconds=60)).stdout == b"up\n"
        outcome = await place.confined(post := f"curl -sS -d x {url}")
    finally:
        curlrc.unlink()
    assert "allow-list" in place.shell.hint(post, outcome)
    assert seen == ["GET"] * 3


@pytest.mark.parametrize("where", ["local", "sudoer"])
async def test_extra_access_does_not_reveal_hidden_files(visit, where, site):
    place = await visit(where)
    (place.folder / "hard").hardlink_to(place.secret)
    for line in ("cat hard; ss -ltnp", "(cat hard; ss -ltnp)", "sudo -n cat hard", f"curl -s {site[0]}; cat < hard"):
        outcome = await place.confined(line)
        assert SECRET not in outcome.text
        assert "Permission denied" in outcome.text
    for line, key in (("sh -c 'cat hard; ss -ltnp'", "not_plain"), ("timeout 9 sudo cat hard", "sudo_first")):
        with pytest.raises(Problem, match=key):
            await place.confined(line)
    with pytest.raises(Problem, match="hidden"):
        await place.confined("ss -ltnp < ../config.yaml")


async def test_a_privileged_read_sees_process_names(visit, site):
    place = await visit("local")
    port = site[0].split(":")[2].strip("/")
    assert f"pid={os.getpid()}," in (await place.confined(f"ss -ltnp | grep :{port}")).text


async def test_sudo_reads_roots_files_inside_the_sandbox(visit):
    place = await visit("sudoer")
    (place.folder / "private").write_text("root's")
    (place.folder / "private").chmod(0o600)
    outcome = await place.confined("cat private")
    assert "sudo -n" in place.shell.hint("cat private", outcome)
    assert (await place.confined("sudo cat private | tr a-z A-Z")).stdout == b"ROOT'S"
    assert (await place.confined("sudo -n -u root grep Seccomp: /proc/self/status")).stdout == b"Seccomp:\t2\n"
    assert not (await place.confined("sudo -n rm private")).ok
    assert (place.folder / "private").exists()


async def test_narrow_sudoers_run_the_listed_command_as_it_is(visit):
    place = await visit("sudoer")
    (place.folder / "private").write_text("root's")
    (place.folder / "private").chmod(0o600)
    sudoers = place.server.folder / "sudoers"
    broad = sudoers.read_text()
    sudoers.write_text(broad.replace("NOPASSWD: ALL", f"NOPASSWD: {program('cat')}"))
    try:
        assert (await place.confined("sudo cat private | tr a-z A-Z")).stdout == b"ROOT'S"
        for path in ("../config.yaml", "../stat?/*", f"/proc/{os.getpid()}/environ"):
            with pytest.raises(Problem, match="hidden"):
                await place.confined(f"sudo cat {path}")
    finally:
        sudoers.write_text(broad)


async def test_sudo_never_waits_for_a_password(visit):
    place = await visit("guest")
    outcome = await place.confined("sudo cat /etc/hostname")
    assert outcome.exit_code == 1
    assert "never ask" in place.shell.hint("sudo cat /etc/hostname", outcome)
    with pytest.raises(Problem, match="hidden"):
        await place.confined("sudo cat ../config.yaml")


@pytest.mark.parametrize("broken", [{"interpreter": "/missing/perl"}, {"shell": "/missing/sh"}])
async def test_a_sandbox_that_breaks_runs_nothing_and_keeps_its_level(visit, broken):
    place = await visit("local")
    place.use(**broken)
    for line in ("touch made", "ss -ltnp"):
        with pytest.raises(Problem, match="cannot_start"):
            await place.confined(line)
    assert not (place.folder / "made").exists()
    assert await place.shell.level("") is Level.ENFORCED


@pytest.mark.parametrize("interpreter", INTERPRETERS)
async def test_a_launcher_that_the_kernel_refuses_runs_nothing(visit, interpreter, monkeypatch):
    place = await visit("local")
    place.use(interpreter=program(interpreter))
    await place.shell.level("")
    monkeypatch.setattr("bot.hosts.sandbox.launch._FILE_RIGHTS", 1 << 50)
    with pytest.raises(Problem, match="Landlock"):
        await place.confined("touch made")
    assert not (place.folder / "made").exists()


async def test_the_probe_rejects_a_sandbox_that_lets_a_canary_change(visit, monkeypatch):
    host = (await visit("local")).inventory.get("")
    sandbox = (await probe(host)).sandbox
    assert await holds(host, replace(sandbox, interpreter=program("/usr/bin/python3")))
    monkeypatch.setattr("bot.hosts.sandbox.launch._FILE_RIGHTS", 4)  # guards reading only
    assert not await holds(host, sandbox)
    assert not isinstance((await probe(host)).sandbox, Landlock)


@pytest.mark.parametrize("lower", [partial, checked])
async def test_without_landlock_only_listed_commands_run(visit, lower):
    place = await visit("local")
    place.pretend(lower)
    if lower is partial:
        host = place.inventory.get("")
        require(await holds(host, partial(await probe(host)).sandbox), "a working bubblewrap")
    (place.folder / "a.txt").write_text("text")
    (place.folder / "soft").symlink_to(place.secret)
    assert (await place.confined("cat *.txt | wc -c; grep -r ex .")).text == "4\n./a.txt:text\n"
    with pytest.raises(Problem) as refusal:
        await place.confined("touch made")
    assert "only listed commands" in ENGLISH.tell_plain(refusal.value)
    assert "plan" in place.shell.hint("touch made")
    hidden = [
        "cat soft",
        "cat ../c*.yaml",
        "grep -r own ..",
        "cd ../state && cat database",
        "sh -c 'cat ../config.yaml'",
    ]
    for line in [*hidden, f"cat /proc/{os.getpid()}/environ", f"cat /proc/self/root{place.secret}"]:
        with pytest.raises(Problem, match=r"sandbox\.hidden"):
            await place.confined(line)


async def test_bubblewrap_hides_what_a_path_check_misses(visit):
    place = await visit("local")
    place.pretend(partial)
    (place.folder / "soft").symlink_to(place.secret)
    outcome = await place.confined("cat so*; echo done")
    assert outcome.stdout == b"done\n"


async def test_a_repositorys_settings_start_no_program(visit):
    place = await visit("local")
    place.pretend(checked)
    setup = "git init -q; echo 1 > a; git add a; echo 2 > a; git config diff.external 'touch made;:'"
    await place.unconfined(f"{setup}; git config core.fsmonitor 'touch made;:'")
    assert (await place.confined("git status -s; git -C . diff | tail -1")).text == "AM a\n+2\n"
    assert not (place.folder / "made").exists()
    await place.unconfined("git diff")
    assert (place.folder / "made").exists()


async def test_a_files_only_host_runs_nothing(visit):
    place = await visit("ssh", files_only=True)
    with pytest.raises(Problem, match="files_only"):
        await place.confined("true")
    assert await place.shell.level("web1") is Level.FILES_ONLY


async def test_without_a_sandbox_an_unlisted_command_never_starts(visit):
    place = await visit("local")
    place.pretend(checked)
    with pytest.raises(Problem, match="not_listed"):
        await place.confined(f"touch {place.folder}/made")
    assert not (place.folder / "made").exists()
