"""The rollback timer against the kernel's own firewall and links, between two networks that each test makes."""

import ctypes
import os
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.fakes.sshd import Sshd, program, require
from tests.runs.rig import Rig, progress, sh

CLONE_NEWNET = 0x40000000
CURRENT = Path("/proc/thread-self/ns/net")
LIBC = ctypes.CDLL(None)
THIS_MACHINE = CURRENT.stat().st_ino if CURRENT.exists() else None
# The bot's address is beyond a gateway, so a link that comes back without its routes stays out of reach.
BOT = """
ip link add near type veth peer name far netns {far}
ip address add 192.0.2.1/24 dev near; ip address add 198.51.100.1/32 dev near; ip link set near up
ip route replace 192.0.2.0/24 dev near src 198.51.100.1
"""
SERVER = """
ip link set lo up; ip address add 192.0.2.2/24 dev far; ip link set far up; ip route add default via 192.0.2.1
ip address add 2001:db8::2/64 dev far nodad; ip -6 route add default via 2001:db8::1
nft 'add table inet wall; add set inet wall banned { type ipv4_addr; elements = { 203.0.113.7, 203.0.113.9 }; }
     add chain inet wall input { type filter hook input priority 0; }; add rule inet wall input ip saddr @banned drop'
iptables -A FORWARD -m conntrack --ctstate ESTABLISHED -m comment --comment 'as Docker would' -j ACCEPT
iptables -A FORWARD -m recent --set
"""
SETTINGS = """
nft list tables | sort | grep -v 'ip raw'; nft list table inet wall; iptables -S; iptables -t raw -S
ip route; ip -6 route show default; ip -o address show scope global
"""


class Network:
    """A network namespace without a name, which ends with its last process."""

    def __init__(self, stack):
        with CURRENT.open() as before:
            require(LIBC.unshare(CLONE_NEWNET) == 0, "root and network namespaces")
            self.file = stack.enter_context(CURRENT.open())
            assert LIBC.setns(before.fileno(), CLONE_NEWNET) == 0
        self.id = os.fstat(self.file.fileno()).st_ino
        assert self.id != THIS_MACHINE

    @contextmanager
    def entered(self):
        """For this thread, and the threads and processes that it starts."""
        with CURRENT.open() as before:
            assert LIBC.setns(self.file.fileno(), CLONE_NEWNET) == 0
            try:
                yield
            finally:
                assert LIBC.setns(before.fileno(), CLONE_NEWNET) == 0

    @property
    def guard(self):
        return f'test "$(readlink /proc/self/ns/net)" = "net:[{self.id}]"'

    def run(self, script):
        with self.entered():
            script = f"PATH=$PATH:/usr/sbin:/sbin\n{self.guard}\n{script}"
            done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def networks():
    require(THIS_MACHINE, "Linux"), program("ip"), program("nft"), program("iptables")
    with ExitStack() as stack:
        near, far = Network(stack), Network(stack)
        near.run(BOT.format(far=f"/proc/{os.getpid()}/fd/{far.file.fileno()}"))
        far.run(SERVER)
        yield near, far


@pytest.fixture
def far(networks):
    return networks[1]


@pytest.fixture
def run_there(tmp_path, networks):
    async def run_there(*steps, seconds=2, **account):
        near, far = networks
        with ExitStack() as stack:
            with far.entered():
                server = stack.enter_context(Sshd(tmp_path, address="192.0.2.2", **account))
            stack.enter_context(near.entered())
            async with Rig(tmp_path, hosts={"web1": server.config}, limits={"rollback_seconds": seconds}) as rig:
                assert (await rig.inventory.get("web1").run(far.guard, seconds=20)).ok
                return await rig.run(*steps)

    return run_there


def on_web1(command, **more):
    return sh(command, "web1", **more)


def assert_rolled_back(run):
    assert progress(run) == ["rolled_back"], run.receipt
    assert "the rollback timer put the earlier settings back" in run.receipt, run.receipt


async def test_rules_that_an_account_loads_with_sudo_and_that_drop_ssh_are_rolled_back(run_there, far, tmp_path):
    before, rules = far.run(SETTINGS), tmp_path / "new.nft"
    rules.write_text("flush ruleset\ntable inet new { chain input { type filter hook input priority 0; drop; }; }\n")
    assert_rolled_back(await run_there(on_web1(f"sudo {program('nft')} -f {rules}"), unprivileged=True, sudo=True))
    assert far.run(SETTINGS) == before


async def test_an_undo_command_finds_its_rule_and_a_table_that_was_not_in_use_is_emptied(run_there, far):
    before, rule = far.run(SETTINGS), "INPUT -p tcp --syn -j REJECT --reject-with tcp-reset"
    step = on_web1(f"iptables -A {rule}; iptables -t raw -A PREROUTING -p udp -j DROP", undo=f"iptables -D {rule}")
    assert_rolled_back(await run_there(step))
    assert far.run(SETTINGS) == before


async def test_a_link_comes_back_with_its_routes_and_addresses(run_there, far):
    before = far.run(SETTINGS)
    assert_rolled_back(await run_there(on_web1("ip link set far down")))
    assert far.run(SETTINGS) == before


async def test_a_harmless_rule_is_kept(run_there, far):
    run = await run_there(on_web1("nft add rule inet wall input udp dport 69 drop"), seconds=30)
    assert run.state == "done" and "udp dport 69 drop" in far.run(SETTINGS)


async def test_no_step_runs_if_the_earlier_rules_could_not_be_loaded_again(run_there, far):
    far.run("nft add rule ip filter FORWARD ct mark set numgen inc mod 2")  # now neither program can write the table
    run = await run_there(on_web1("nft add rule inet wall input udp dport 69 drop"))
    assert "could not arm the rollback timer" in run.receipt and "dport 69" not in far.run("nft list table inet wall")
