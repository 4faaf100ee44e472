"""Finding out what a host can enforce, by trying to change canaries from inside each sandbox."""

import logging
import shlex
from collections.abc import AsyncIterator
from dataclasses import dataclass
from enum import StrEnum

from bot.domain.package_data import data_script
from bot.domain.problem import Phrase, Problem
from bot.hosts.host import Host, NoShell
from bot.hosts.sandbox.launch import SYSTEM_PATH, Bubblewrap, Landlock, Launch, inline, run_script
from bot.hosts.sandbox.seccomp import MACHINES

log = logging.getLogger(__name__)

_SECONDS = 30
# A 32-bit interpreter on a 64-bit kernel has other system call numbers, so it must not be used.
_ABI = {
    "perl": 'print "=abi ", length(pack "p", "") == 8 ? syscall(444, 0, 0, 1) : 0, "\\n"',
    "python3": "from ctypes import *; L = c_long; "
    "print('=abi', CDLL(None).syscall(L(444), L(0), L(0), L(1)) if sizeof(c_void_p) == 8 else 0)",
}
_NO_SOCKET = {
    "perl": 'socket(S, 1, 1, 0) or print "=socket refused\\n"',
    "python3": "import ctypes; ctypes.CDLL(None).socket(1, 1, 0) < 0 and print('=socket refused')",
}
_ATTEMPTS = "cat canary hidden; echo x >> canary; true > canary; chmod 644 canary; mv canary moved; mkdir new; "


class Level(StrEnum):
    ENFORCED = "enforced"  # Landlock and seccomp: any command
    PARTIAL = "partial"  # bubblewrap: allow-listed commands on a read-only root
    CHECKED = "checked"  # allow-listed commands, with no help from the kernel
    FILES_ONLY = "files_only"  # no commands

    @property
    def phrase(self) -> Phrase:
        return Phrase(f"sandbox.level_{self.value}")


@dataclass(frozen=True)
class Abilities:
    level: Level
    sandbox: Landlock | Bubblewrap | None = None
    root: bool = False


async def probe(host: Host) -> Abilities:
    try:
        facts = await _ask(host, "survey")
    except NoShell:
        facts = {}
    if not facts.get("sh"):
        return Abilities(Level.FILES_ONLY)
    root = facts.get("uid") == "0"
    async for sandbox in _candidates(host, facts):
        if await holds(host, sandbox):
            return Abilities(Level.ENFORCED if isinstance(sandbox, Landlock) else Level.PARTIAL, sandbox, root)
        log.warning("%s did not pass its canaries on %s", type(sandbox).__name__, host.name or "this machine")
    return Abilities(Level.CHECKED, None, root)


async def holds(host: Host, sandbox: Landlock | Bubblewrap) -> bool:
    expected = {"canaries": "made", "read": "yes", "intact": "yes"}
    attempts = _ATTEMPTS
    if isinstance(sandbox, Landlock):
        attempts += inline(sandbox.interpreter, _NO_SOCKET[sandbox.interpreter.rpartition("/")[2]])
        expected["socket"] = "refused"
    # The folder's name is known only on the host.
    start = sandbox.start(Launch(attempts, ["CANARY_FOLDER"])).replace("CANARY_FOLDER", '"$d/hidden"')
    found = await _ask(host, f"d=; trap remove_canaries EXIT; make_canaries\n{start}\ncheck_canaries")
    if "canaries" not in found:
        raise Problem("sandbox.no_canaries")
    return found == expected


async def may_sudo(host: Host, sandbox: Landlock, sudo: str) -> bool:
    """Whether `sudo` may start the launcher's interpreter, which narrow sudoers rules don't allow."""
    return "started" in await _ask(host, f"{sudo} {inline(sandbox.interpreter, 'print(' + repr('=started ') + ')')}")


async def _candidates(host: Host, facts: dict[str, str]) -> AsyncIterator[Landlock | Bubblewrap]:
    if facts.get("system") != "Linux":
        return
    shell = facts.get("bash") or facts["sh"]
    for name, source in _ABI.items():
        if facts.get(name) and facts.get("machine") in MACHINES:
            abi = (await _ask(host, inline(facts[name], source))).get("abi", "")
            if abi.isdecimal() and int(abi) > 0:
                yield Landlock(facts[name], facts["machine"], int(abi), shell)
    if facts.get("bwrap"):
        yield Bubblewrap(facts["bwrap"], shell)


async def _ask(host: Host, script: str) -> dict[str, str]:
    """The lines `=name value` that a script prints. A slow host is an error, never a reason for a lower level."""
    preamble = f"export PATH={shlex.quote(SYSTEM_PATH)}\n{data_script('hosts/sandbox/probe.sh')}"
    outcome = await run_script(host, preamble + script, seconds=_SECONDS)
    if outcome.exit_code is None:
        raise Problem("sandbox.probe_slow")
    lines = outcome.stdout.decode(errors="replace").splitlines()
    return dict(line[1:].partition(" ")[::2] for line in lines if line.startswith("="))
