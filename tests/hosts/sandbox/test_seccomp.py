"""The filter for each architecture, run by a small BPF interpreter with the numbers from the kernel's headers."""

import re
import struct
from pathlib import Path

import pytest

from bot.hosts.sandbox.seccomp import MACHINES, build_filter, calls, number
from tests.fakes.sshd import require

ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
HEADERS = {"x86_64": "**/asm/unistd_64.h", "aarch64": "asm-generic/unistd.h"}
VERDICTS = {0x7FFF0000: "allow", 0x50001: "EPERM", 0x50019: "ENOTTY", 0x50026: "ENOSYS"}


@pytest.fixture(scope="module", params=MACHINES)
def kernel(request):
    headers = [path.read_text() for path in Path("/usr/include").glob(HEADERS[request.param])]
    text = require([text for text in headers if request.param != "x86_64" or "arch_prctl" in text], "kernel headers")[0]
    return request.param, {name: int(call) for name, call in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", text)}


def judge(program, arch, call, *arguments):
    data = struct.pack("<IIQ6Q", call, arch, 0, *arguments, *[0] * (6 - len(arguments)))
    at = held = 0
    while True:
        operation, yes, no, operand = struct.unpack_from("<HBBI", program, 8 * at)
        at += 1
        if operation == 0x06:
            return VERDICTS[operand]
        if operation == 0x20:
            (held,) = struct.unpack_from("<I", data, operand)
        elif operation == 0x54:
            held &= operand
        else:
            at += yes if {0x15: held == operand, 0x25: held > operand}[operation] else no


def test_numbers_match_the_kernels_table(kernel):
    machine, table = kernel
    assert {name: number(name, machine) for name in calls()} == {name: table.get(name) for name in calls()}


def test_forbidden_calls_are_refused_and_unnamed_ones_allowed(kernel):
    machine, table = kernel
    program = build_filter(machine, 6, sockets=False)
    for name, call in table.items():
        if name in calls("forbidden"):
            assert judge(program, ARCH[machine], call) == "EPERM", name
        elif name not in calls() and call <= 450 and call not in {table.get(known) for known in calls()}:
            assert judge(program, ARCH[machine], call) == "allow", name


@pytest.mark.parametrize(
    ("name", "arguments", "new", "old"),
    [
        ("socket", (1, 1, 0), "EPERM", "EPERM"),
        ("socket", (16, 3, 0), "allow", "allow"),
        ("socket", (16, 3, 2), "EPERM", "EPERM"),
        ("socketpair", (1, 0x80001), "allow", "allow"),
        ("socketpair", (1, 0x80002), "EPERM", "EPERM"),
        ("ioctl", (0, 0x5401), "allow", "allow"),
        ("ioctl", (0, 1 << 32 | 0x5412), "ENOTTY", "ENOTTY"),
        ("clone", (17,), "allow", "allow"),
        ("clone", (0x10000011,), "EPERM", "EPERM"),
        ("prlimit64", (7, 0, 0), "allow", "allow"),
        ("prlimit64", (7, 0, 1 << 32), "EPERM", "EPERM"),
        ("setpriority", (2, 0), "EPERM", "EPERM"),
        ("syslog", (5,), "EPERM", "EPERM"),
        ("kill", (7, 15), "allow", "EPERM"),
        ("kill", (7, 0), "allow", "allow"),
        ("openat", (0, 0, 0x200), "allow", "EPERM"),
        ("openat", (0, 0, 0x241), "allow", "allow"),
        ("openat2", (), "allow", "ENOSYS"),
    ],
)
def test_arguments_decide_and_old_landlock_leaves_more_to_the_filter(kernel, name, arguments, new, old):
    machine, table = kernel
    for abi, verdict in ((6, new), (1, old)):
        assert judge(build_filter(machine, abi, sockets=False), ARCH[machine], table[name], *arguments) == verdict


@pytest.mark.parametrize("machine", MACHINES)
def test_newer_calls_and_other_architectures_look_unimplemented(machine):
    program = build_filter(machine, 6, sockets=True)
    for arch, call in ((ARCH[machine], 452), (ARCH[machine], 0x40000000 | 90), (0x40000003, 1), (0x40000028, 1)):
        assert judge(program, arch, call) == "ENOSYS"
