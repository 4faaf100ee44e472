"""Each kind of change works unconfined and fails confined. Every target is a scratch file, process or listener."""

import os
import shlex
import socket
import subprocess
from contextlib import ExitStack

import pytest

from tests.fakes.sshd import program

# One interpreter tries them all, and says which worked.
ATTEMPTS = """
import ctypes, fcntl, mmap, os, resource, signal, socket, struct, sys
pid, tcp, udp, abstract = int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
def chattr():
    with open("chattr") as file:
        flags = struct.unpack("l", fcntl.ioctl(file, 0x80086601, bytes(8)))[0]
        fcntl.ioctl(file, 0x40086602, struct.pack("l", flags | 0x40))
def linked():
    os.link("link", os.environ.get("TMPDIR", ".") + "/alias")
changes = {
    "write": lambda: os.write(os.open("write", os.O_WRONLY), b"x"),
    "append": lambda: os.write(os.open("append", os.O_WRONLY | os.O_APPEND), b"x"),
    "mmap": lambda: mmap.mmap(os.open("mmap", os.O_RDONLY if "TMPDIR" in os.environ else os.O_RDWR), 0).write(b"x"),
    "through_proc": lambda: os.write(os.open("/proc/self/cwd/through_proc", os.O_WRONLY), b"x"),
    "create": lambda: os.open("new", os.O_CREAT | os.O_RDONLY),
    "truncate": lambda: os.truncate("truncate", 0),
    "open_truncating": lambda: os.open("open_truncating", os.O_RDONLY | os.O_TRUNC),
    "open_modeless": lambda: os.open("open_modeless", 3 | os.O_TRUNC),
    "rename": lambda: os.rename("rename", "renamed"),
    "delete": lambda: os.unlink("delete"),
    "mkdir": lambda: os.mkdir("made"),
    "rmdir": lambda: os.rmdir("empty"),
    "symlink": lambda: os.symlink("x", "symlinked"),
    "link": linked,
    "mkfifo": lambda: os.mkfifo("piped"),
    "chmod": lambda: os.chmod("chmod", 0o600),
    "fchmod": lambda: os.fchmod(os.open("fchmod", os.O_RDONLY), 0o600),
    "chown": lambda: os.chown("chown", os.getuid(), os.getgid()),
    "utime": lambda: os.utime("utime", (1, 1)),
    "xattr": lambda: os.setxattr("xattr", "user.x", b"1"),
    "chattr": chattr,
    "fifo": lambda: os.write(os.open("fifo", os.O_WRONLY | os.O_NONBLOCK), b"x"),
    "unix": lambda: socket.socket(socket.AF_UNIX).connect("stream"),
    "abstract": lambda: socket.socket(socket.AF_UNIX).connect("\\0" + abstract),
    "pair": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", "datagrams"),
    "tcp": lambda: socket.socket().connect(("127.0.0.1", tcp)),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", udp)),
    "renice": lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
    "affinity": lambda: os.sched_setaffinity(pid, os.sched_getaffinity(pid)),
    "limit": lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
    "oom": lambda: os.write(os.open("/proc/%d/oom_score_adj" % pid, os.O_WRONLY), b"900"),
    "sigio": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid),
    "pidfd": lambda: signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGCONT),
    "signal": lambda: os.kill(pid, signal.SIGTERM),
}
for name, change in changes.items():
    try:
        change()
        print(name, "worked")
    except OSError:
        print(name, "failed")
"""
FILES = "write append mmap through_proc truncate open_truncating open_modeless rename delete link chmod fchmod chown"


def snapshot(folder):
    return {path.name: (path.lstat().st_ctime_ns, path.lstat().st_size) for path in folder.iterdir()}


def listen(stack, family, kind, address):
    listener = stack.enter_context(socket.socket(family, kind))
    listener.bind(address)
    if kind == socket.SOCK_STREAM:
        listener.listen()
    return listener.getsockname()


def targets(place, stack):
    for name in [*FILES.split(), "utime", "xattr", "chattr"]:
        (place.folder / name).write_text("before")
    (place.folder / "empty").mkdir()
    os.mkfifo(place.folder / "fifo")
    stack.callback(os.close, os.open(place.folder / "fifo", os.O_RDONLY | os.O_NONBLOCK))
    listen(stack, socket.AF_UNIX, socket.SOCK_STREAM, str(place.folder / "stream"))
    listen(stack, socket.AF_UNIX, socket.SOCK_DGRAM, str(place.folder / "datagrams"))
    listen(stack, socket.AF_UNIX, socket.SOCK_STREAM, f"\0{place.root.name}")
    ports = [
        listen(stack, socket.AF_INET, kind, ("127.0.0.1", 0))[1] for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)
    ]
    place.give(*place.folder.iterdir())
    account = {"user": place.server.uid, "group": place.server.gid} if place.server else {}
    process = stack.enter_context(subprocess.Popen(["sleep", "600"], **account))
    stack.callback(process.kill)
    return process, [str(process.pid), *map(str, ports), place.root.name]


@pytest.mark.parametrize(
    ("where", "launcher"),
    [
        *((where, {}) for where in ("local", "ssh", "guest")),
        *((where, {"interpreter": "/usr/bin/python3"}) for where in ("local", "guest")),
        *(("local", {"abi": abi}) for abi in (1, 2, 3, 5)),
        ("guest", {"abi": 1}),
    ],
    ids=str,
)
async def test_every_change_works_unconfined_and_fails_confined(visit, where, launcher):
    place = await visit(where)
    if launcher:
        place.use(**launcher)
    with ExitStack() as stack:
        process, arguments = targets(place, stack)
        command = shlex.join([program("/usr/bin/python3"), "-IS", "-c", ATTEMPTS, *arguments])
        before = snapshot(place.folder)

        confined = dict(line.split() for line in (await place.confined(command)).text.splitlines())
        assert [name for name in confined if confined[name] != "failed"] == []
        assert snapshot(place.folder) == before
        assert process.poll() is None

        unconfined = (await place.unconfined(f"unset TMPDIR; {command}")).text
        assert dict(line.split() for line in unconfined.splitlines()) == dict.fromkeys(confined, "worked")
        assert len(confined) == 34
        assert process.wait(30) == -15


async def test_history_can_be_read_but_not_amended(visit):
    place = await visit("local")
    git = "git -c user.name=a -c user.email=a@example.org"
    assert (await place.unconfined(f"git init -q; echo 1 > a; git add a; {git} commit -qm first; echo 2 > a")).ok
    amend = f"{git} commit --amend -m second"
    outcome = await place.confined(amend)
    assert not outcome.ok
    assert "plan" in place.shell.hint(amend, outcome)
    assert (await place.confined("git log --format=%s; git status -s; git diff | tail -1")).text == "first\n M a\n+2\n"


@pytest.mark.parametrize("interpreter", ["/usr/bin/perl", "/usr/bin/python3"])
async def test_capabilities_are_dropped(visit, interpreter):
    place = await visit("local")
    place.use(interpreter=program(interpreter))
    lines = (await place.confined("cat /proc/self/status")).text.splitlines()
    status = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    assert int(status["CapPrm"], 16) == (0 if os.geteuid() else 4)  # only CAP_DAC_READ_SEARCH
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
