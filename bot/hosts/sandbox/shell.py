"""The shell of Plan and Ask modes: any read, no change, on any host. A refusal comes with advice for the model."""

import asyncio
import re
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial

from bot.domain.problem import Problem
from bot.hosts.commands import IN_ORDER, Outcome, check_command
from bot.hosts.host import Host
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.by_path import refuse_hidden_paths
from bot.hosts.sandbox.launch import Landlock, run_script
from bot.hosts.sandbox.lost_access import lost_access
from bot.hosts.sandbox.probe import Abilities, Level, may_sudo, probe
from bot.hosts.sandbox.script import ScriptWriter
from bot.i18n.texts import ENGLISH
from bot.policy.commands.classify import classify
from bot.policy.commands.rules import Rules
from bot.policy.commands.verdict import Verdict

IN_THE_PLAN = "If it changes something, put it in the plan as a step. Don't look for another way to do it now."
_DENIED = re.compile(
    r"permission denied|operation not permitted|read-?only (?:file system|database)|unable to open database"
    r"|inappropriate ioctl|invalid cross-device|no new privileges|^sudo: |could ?n[o']t (?:connect|resolve|create)"
    r"|(?:cannot|failed to|unable to|can't) (?:connect|create)|name resolution|must be root",
    re.IGNORECASE | re.MULTILINE,
)
_NO_ANSWER = re.compile(r"connection refused|^curl: \([67]\)", re.IGNORECASE | re.MULTILINE)
# A program's own words amid its output, unlike a line of a log, which has a time.
_COMPLAINT = re.compile(rb"(?im)^(?!.*\d\d:\d\d)(?:[\w./-]+: \S|permission|failed|can|could|unable|error).*")


class ReadOnlyShell:
    """A host keeps the level that it was found to have: if its sandbox later fails, commands fail with it."""

    def __init__(
        self, inventory: Inventory, rules: Rules, *, probe: Callable[[Host], Awaitable[Abilities]] = probe
    ) -> None:
        self._inventory, self._rules, self._probe = inventory, rules, probe
        self._found: dict[str, Abilities] = {}
        self._probing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sudoers: set[tuple[str, str]] = set()

    async def level(self, host: str | Host) -> Level:
        return (await self._abilities(self._inventory.get(host) if isinstance(host, str) else host)).level

    async def run(
        self,
        host_name: str,
        command: str,
        *,
        seconds: float,
        sink: Callable[[bytes], None] | None = None,
        keep: int = 64_000,
        env: Mapping[str, str] | None = None,
        strictly: bool = False,
        in_order: bool = False,
    ) -> Outcome:
        """With `strictly`, any failing line or part of a pipe fails the command. `in_order` joins stderr to stdout."""
        check_command(command, {})
        host = self._inventory.get(host_name)
        abilities = await self._abilities(host)
        if abilities.level is Level.FILES_ONLY:
            raise Problem("sandbox.files_only", host=host.name)
        hidden = [str(path) for path in await asyncio.to_thread(lambda: self._inventory.protected)]
        if abilities.level is Level.ENFORCED:  # its launcher follows links; bubblewrap can't mount over one
            hidden = list(dict.fromkeys([*hidden, *host.hidden.named]))
        marker = _ReadyMarker(sink)
        writer = ScriptWriter(abilities, self._rules, hidden, marker.text, partial(self._may_sudo, host), strictly)
        script = await writer.write(command)
        if script.exposed:
            await refuse_hidden_paths(host, command, script.exposed, [*hidden, *await host.hidden_paths()])
        text = IN_ORDER + script.text if in_order else script.text
        outcome = await run_script(host, text, seconds=seconds, keep=keep, sink=marker.feed, env=env)
        return marker.checked(outcome)

    def hint(self, command: str, outcome: Outcome | None = None) -> str:
        """English advice for the model, or "". Without an outcome, for a command that `run` refused."""
        return advice(classify(command, self._rules), outcome)

    def caveat(self, command: str, outcome: Outcome) -> str:
        """As `hint`, but a line that ran with less access than it asked for is told so even if nothing complained."""
        if not (loss := lost_access(command, self._rules)):
            return self.hint(command, outcome)
        return (
            f"The whole line ran {loss.strip()} So a denial or an empty answer here says nothing about the host. "
            "To read, use listed commands in a call of their own. A change goes into the plan as a step."
        )

    async def _abilities(self, host: Host) -> Abilities:
        async with self._probing[host.name]:
            if host.name not in self._found:
                self._found[host.name] = await self._probe(host)
            return self._found[host.name]

    async def _may_sudo(self, host: Host, sandbox: Landlock, sudo: str) -> bool:
        # Asked only when needed, as sudo logs refusals. Only a yes is kept, so that one bad moment lowers nothing.
        if (host.name, sudo) not in self._sudoers and await may_sudo(host, sandbox, sudo):
            self._sudoers.add((host.name, sudo))
        return (host.name, sudo) in self._sudoers


class _ReadyMarker:
    """Tells a sandbox that failed to start from a command that failed, and stays out of the output."""

    def __init__(self, sink: Callable[[bytes], None] | None) -> None:
        self.text = f"<ready {secrets.token_hex(4)}>"
        self._sink, self._seen = sink, False

    def feed(self, data: bytes) -> None:
        if not self._seen and self.text.encode() in data:  # one small write, so it arrives whole
            self._seen, data = True, data.replace(self.text.encode(), b"", 1)
        if self._sink and data:
            self._sink(data)

    def checked(self, outcome: Outcome) -> Outcome:
        if self._seen:
            stdout, stderr = (each.replace(self.text.encode(), b"", 1) for each in (outcome.stdout, outcome.stderr))
            return replace(outcome, stdout=stdout, stderr=stderr, total_bytes=outcome.total_bytes - len(self.text))
        if outcome.exit_code is None:
            return outcome
        said = outcome.text.strip().rpartition("\n")[2]
        raise Problem("sandbox.cannot_start", reason=said[-200:] or f"exit {outcome.exit_code}")


def advice(verdict: Verdict, outcome: Outcome | None) -> str:
    if outcome is None:
        return verdict.hint
    # After `;` or `|` the exit code is the last command's, so a complaint counts by itself.
    said = b"\n".join(
        [*_COMPLAINT.findall(outcome.stdout), b"" if outcome.ok else outcome.stdout[-2000:], outcome.stderr]
    )
    if not _DENIED.search(said.decode(errors="replace")):
        return ""
    if verdict.read_only and verdict.sudo:
        return "sudo runs without a password or not at all. Read what you can without it, and never ask for a password."
    if verdict.read_only and _NO_ANSWER.search(said.decode(errors="replace")):
        return ""  # it had its sockets, so nothing listens there
    if verdict.read_only:
        return (
            "The account may lack the right to read this: try `sudo -n` in front. "
            "The bot's own config, keys and database are always hidden."
        )
    return (
        "This shell is read-only: it can write only in $TMPDIR, and can't change metadata, signal processes, "
        "open sockets or use sudo. A line gets sockets or sudo only if all of it is on the allow-list. "
        f"{ENGLISH.tell_plain(verdict.reason)} {verdict.hint} {IN_THE_PLAN}"
    )
