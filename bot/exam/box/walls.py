"""What a scratch host is made of: Bubblewrap's arguments, and the system calls that namespaces don't contain."""

import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from bot.domain.package_data import data_text
from bot.domain.problem import Problem
from bot.hosts.sandbox.seccomp import ALLOW, ENOSYS, EPERM, MACHINES, assemble, by_argument, calls

HOME = "/home/deploy"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
MEGABYTES = 128

_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec")
_BORROWED = (*(f"/usr/{name}" for name in (*_PROGRAMS, "share")), "/etc/ld.so.cache")
_ALTERNATIVES = ("awk", "nc", "pager", "python", "python3", "which")
_OWNERS_OWN = ("/usr/share/nginx", "/usr/lib/cgi-bin")  # places among the programs where people keep their sites
_STAND_INS = {"sudo": "sudo.sh", "crontab": "crontab.sh"} | dict.fromkeys(
    ("systemctl", "service", "journalctl"), "systemctl.python"
)
_ESCAPES = (
    *("add_key", "request_key", "keyctl", "io_uring_setup", "bpf", "perf_event_open", "userfaultfd", "syslog"),
    *("unshare", "setns", *(name for name in calls("forbidden") if "mount" in name)),
)
_CONTAINED_SOCKETS = (1, 2, 10, 16)  # unix, IPv4, IPv6 and netlink; vsock, for one, reaches past a namespace
_NEW_USER_NAMESPACE = 0x10000000


def is_installed(program: str) -> bool:
    """Whether a scratch host would have it: it sees nothing of /usr/local, /opt or anyone's home."""
    found = shutil.which(program, path=SYSTEM_PATH)
    return found is not None and any(Path(found).resolve().is_relative_to(Path(top).resolve()) for top in _BORROWED)


def network_command_line() -> list[str]:
    """A process that only keeps a private network open. It prints its id, and ends with its input."""
    words = [_bubblewrap(), "--unshare-user", "--unshare-net", "--cap-drop", "ALL"]
    words += ["--new-session", "--die-with-parent", *_borrowed(())]
    return [*words, "/bin/bash", "-c", "echo $$; read"]


def command_line(
    name: str, disks: Mapping[str, int], hidden: Sequence[Path], network: int | None, hold: Callable[[bytes], str]
) -> list[str]:
    """`disks` are small file systems, in megabytes by path. `hold` puts bytes behind a file descriptor.

    `network` is the process whose private network the host joins. Without it, the host gets one of its own.
    """
    words = [_bubblewrap(), "--unshare-net"] if network is None else [*_joining(network), _bubblewrap()]
    words += ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"]
    words += ["--unshare-cgroup-try", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL", "--hostname", name]
    words += ["--new-session", "--die-with-parent", "--as-pid-1", "--seccomp", hold(_filter(platform.machine()))]
    words += [*_disk("/", MEGABYTES), "--dir", "/etc", "--dir", "/usr", *_borrowed(hidden)]
    words += ["--proc", "/proc", "--dev", "/dev", *_disk("/dev/shm", 16)]
    words += ["--remount-ro", "/dev", *_disk("/usr/local/sbin", 1)]
    for program, source in _STAND_INS.items():
        held = hold(data_text(f"exam/box/{source}").encode())
        words += ["--perms", "0755", "--file", held, f"/usr/local/sbin/{program}"]
    words += ["--remount-ro", "/usr/local/sbin", "--dir", "/tmp", "--dir", HOME, "--chdir", HOME]
    for path, megabytes in disks.items():
        words += _disk(path, megabytes)
    python = shutil.which("python3", path=SYSTEM_PATH) or "python3"
    # By descriptor, so that `ps` shows a short line.
    return [*words, python, "-ISc", f"exec(open({hold(data_text('exam/box/init.python').encode())}).read())"]


def _bubblewrap() -> str:
    if sys.platform != "linux" or platform.machine() not in MACHINES:
        raise Problem("exam.needs_linux")
    bubblewrap = shutil.which("bwrap")
    if not (bubblewrap and is_installed("python3") and is_installed("bash")):
        raise Problem("exam.needs_programs")
    return bubblewrap


def _joining(network: int) -> list[str]:
    """The kernel refuses to enter one's own user namespace, so a wrong id can't lead into this machine's network."""
    nsenter = shutil.which("nsenter", path=SYSTEM_PATH) or "nsenter"
    return [nsenter, f"--target={network}", "--user", "--net", "--preserve-credentials"]


def _disk(path: str, megabytes: int) -> list[str]:
    return ["--size", str(megabytes << 20), "--tmpfs", path]


def _borrowed(hidden: Sequence[Path]) -> Iterator[str]:
    for path in map(Path, (*_BORROWED, *(f"/{name}" for name in _PROGRAMS))):
        if path.is_symlink():
            yield from ("--symlink", str(path.readlink()), str(path))
        elif path.exists():
            yield from ("--ro-bind", str(path), str(path))
    for path in (Path("/etc/alternatives", name) for name in _ALTERNATIVES):
        if path.is_symlink():
            yield from ("--symlink", str(path.resolve()), str(path))
    for path in (path.resolve() for path in (*map(Path, _OWNERS_OWN), *hidden)):
        if any(str(path).startswith(f"{top}/") for top in _BORROWED) and os.access(path, os.F_OK):
            yield from _disk(str(path), 1) if path.is_dir() else ("--ro-bind", "/dev/null", str(path))


def _filter(machine: str) -> bytes:
    rules = dict.fromkeys(_ESCAPES, EPERM) | {
        "clone3": ENOSYS,  # its flags are out of a filter's sight; libc falls back to clone
        "clone": by_argument(0, [0], ALLOW, EPERM, mask=_NEW_USER_NAMESPACE),
        "socket": by_argument(0, _CONTAINED_SOCKETS, ALLOW, EPERM),
    }
    return assemble(machine, 0x3FFFFFFF, rules, ALLOW)  # higher numbers are x32's
