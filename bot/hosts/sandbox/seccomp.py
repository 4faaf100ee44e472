"""Seccomp filters: they refuse the changes that Landlock can't see. Built here, so that launchers stay small."""

import struct
from collections.abc import Iterable
from functools import cache

from bot.domain.package_data import data_table

Code = list[tuple[int, int, int, int]]  # operation, jump if true, jump if false, operand

_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}  # as the kernel names each to a filter
NEWEST = 450  # later calls have not been judged, so they look unimplemented
# The error numbers are Linux's, whatever system the bot runs on.
ALLOW: Code = [(_RETURN, 0, 0, 0x7FFF0000)]
EPERM: Code = [(_RETURN, 0, 0, 0x50000 | 1)]
ENOTTY: Code = [(_RETURN, 0, 0, 0x50000 | 25)]
ENOSYS: Code = [(_RETURN, 0, 0, 0x50000 | 38)]

_READING_IOCTLS = (
    *(0x5401, 0x802C542A, 0x540F, 0x5413),  # a terminal's settings, group and size
    *(0x541B, 0x5421, 0x5450, 0x5451),  # FIONREAD, FIONBIO and close-on-exec
    *(0x80086601, 0x801C581F, 0xC020660B),  # a file's attributes and extents
    *(0x8910, 0x8912, 0x8913, 0x8915, 0x8917, 0x8919, 0x891B, 0x891D, 0x8921, 0x8927, 0x8933, 0x8942),  # SIOCGIF*
    0x8946,  # SIOCETHTOOL, whose changes need CAP_NET_ADMIN
)
_MEDDLING_FCNTLS = (8, 15, 1024, 1036)  # aiming SIGIO at a process, leases, write hints
_NEW_NAMESPACES = 0x7E020000
_AF_NETLINK, _KERNEL_NETLINKS = 16, (0, 4, 16)  # route, sock_diag, generic
_CONNECTED_SOCKETS = (1, 5)  # a datagram pair could be aimed at any socket
_O_TRUNC, _O_ACCMODE = 0x200, 3


@cache
def build_filter(machine: str, abi: int, *, sockets: bool) -> bytes:
    """`abi` is Landlock's version: the older it is, the more is left to seccomp."""
    forbidden = [call for name in calls("forbidden") if (call := number(name, machine)) is not None]
    return assemble(machine, NEWEST, _rules(abi, sockets), _one_of(forbidden, EPERM, ALLOW))


def assemble(machine: str, newest: int, rules: dict[str, Code], otherwise: Code) -> bytes:
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, MACHINES[machine]), *ENOSYS]
    code += [(_LOAD, 0, 0, 0), (_IF_ABOVE, 0, 1, newest), *ENOSYS]
    for name, verdict in rules.items():
        if (call := number(name, machine)) is not None:
            code += [(_IF_EQUAL, 0, len(verdict), call), *verdict]
    return b"".join(struct.pack("<HBBI", *instruction) for instruction in code + otherwise)


def _rules(abi: int, sockets: bool) -> dict[str, Code]:
    on_itself = by_argument(0, [0], ALLOW, EPERM)
    sets_no_limit = by_argument(2, [0], by_argument(2, [0], ALLOW, EPERM, high=True), EPERM)
    rules = {
        "ioctl": by_argument(1, _READING_IOCTLS, ALLOW, ENOTTY),
        "fcntl": by_argument(1, _MEDDLING_FCNTLS, EPERM, ALLOW),
        "clone": by_argument(0, [0], ALLOW, EPERM, mask=_NEW_NAMESPACES),
        "clone3": ENOSYS,  # its flags are out of a filter's sight; libc falls back to clone
        "syslog": by_argument(0, [3, 10], ALLOW, EPERM),
        "prlimit64": by_argument(0, [0], ALLOW, sets_no_limit),
        "setpriority": by_argument(0, [0], by_argument(1, [0], ALLOW, EPERM), EPERM),
        "ioprio_set": by_argument(0, [1], by_argument(1, [0], ALLOW, EPERM), EPERM),
        **dict.fromkeys(("sched_setaffinity", "sched_setscheduler", "sched_setparam", "sched_setattr"), on_itself),
    }
    if not sockets:
        rules["socket"] = by_argument(0, [_AF_NETLINK], by_argument(2, _KERNEL_NETLINKS, ALLOW, EPERM), EPERM)
        rules["socketpair"] = by_argument(1, _CONNECTED_SOCKETS, ALLOW, EPERM, mask=0xF)
    if abi < 6:
        rules["kill"] = by_argument(1, [0], ALLOW, EPERM)
        signals = ("tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal")
        rules |= dict.fromkeys(signals, EPERM)
    if abi < 3:
        # Landlock checks only opens for writing here, and O_TRUNC works without one.
        for name, flags in (("open", 1), ("openat", 2)):
            rules[name] = by_argument(flags, [_O_TRUNC, _O_TRUNC | 3], EPERM, ALLOW, mask=_O_TRUNC | _O_ACCMODE)
        rules["openat2"] = ENOSYS
    return rules


def by_argument(
    index: int, values: Iterable[int], then: Code, otherwise: Code, *, mask: int = 0, high: bool = False
) -> Code:
    """Tests an argument's low 32 bits, which is all that the kernel reads of an `int`."""
    load = [(_LOAD, 0, 0, 16 + 8 * index + 4 * high), *([(_AND, 0, 0, mask)] if mask else [])]
    return load + _one_of(list(values), then, otherwise)


def _one_of(values: list[int], then: Code, otherwise: Code) -> Code:
    tests = [(_IF_EQUAL, len(values) - 1 - at + len(otherwise), 0, value) for at, value in enumerate(values)]
    return tests + otherwise + then


@cache
def calls(*groups: str) -> dict[str, dict[str, int]]:
    table = data_table("hosts/sandbox/syscalls.toml")
    return {name: numbers for group in groups or table for name, numbers in table[group].items()}


def number(name: str, machine: str) -> int | None:
    return calls()[name].get(machine)
