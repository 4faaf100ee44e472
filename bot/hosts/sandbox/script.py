"""Choosing the confinement for each command of a line, and writing the script that applies it."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bot.domain.package_data import data_script
from bot.domain.problem import Problem
from bot.hosts.sandbox.launch import SYSTEM_PATH, Bubblewrap, Landlock, Launch
from bot.hosts.sandbox.probe import Abilities
from bot.policy.commands.classify import classify
from bot.policy.commands.rules import Rules
from bot.policy.commands.strict import strict
from bot.policy.commands.syntax import parse
from bot.policy.commands.verdict import Access

if TYPE_CHECKING:
    from tree_sitter import Node


# A prelude goes before each read, so that no setting turns it into something else.
_QUIET = "export PAGER=cat GIT_PAGER=cat SYSTEMD_PAGER=cat MANPAGER=cat AWS_PAGER= GIT_OPTIONAL_LOCKS=0\n"

# Any command, in the strict sandbox: the account's own programs stay on the path.
STRICT = f'{_QUIET}export PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin" PYTHONDONTWRITEBYTECODE=1\n'

# An allow-listed command: a name must mean the program that the rule was written for.
LISTED = f"{_QUIET}export PATH={SYSTEM_PATH}\n{data_script('hosts/sandbox/listed.sh')}"

# Inside a sandbox, an empty settings file also reaches a `curl` that `timeout` or `xargs` starts.
LISTED_INSIDE = f'{LISTED}export CURL_HOME="$TMPDIR"; true 2>/dev/null >"$CURL_HOME/.curlrc"\n'


_SUDO = re.compile(
    r"""(?:/usr/bin/)?sudo(?:\s+(?:-[nH]+|--non-interactive|--|(?:-[nH]*u\s*|--user[= ])["']?(\w[\w.-]*)["']?))*\s+"""
    r"(?=[^\s-])"
)
_SUDO_LISTING = re.compile(r"sudo\s+(?:-n\s+)?(?:-n?ln?|--list)\b")
_CHANGE_FOLDER = re.compile(r"cd(?:\s+[^<>`(]*)?(?:\s2>\s*/dev/null)?")
_STARTS_OTHERS = re.compile(
    r"^[({]|^(?:for|while|until|if|case)\s|\s-exec|\bxargs\b|\b(?:ba|da)?sh['\"]?\s+['\"]?-[ceu]"
)


@dataclass(frozen=True)
class Script:
    text: str
    exposed: Sequence[str] = ()  # commands that the kernel won't keep from the hidden paths


@dataclass
class ScriptWriter:
    """Writes one script. It prints `ready` to stderr before anything runs, and only if the sandbox stands."""

    abilities: Abilities
    rules: Rules
    hidden: Sequence[str]
    ready: str
    may_sudo: Callable[[Landlock, str], Awaitable[bool]]
    strictly: bool = False
    _exposed: list[str] = field(default_factory=list)

    async def write(self, line: str) -> Script:
        verdict, sandbox = classify(line, self.rules), self.abilities.sandbox
        announce = f"printf %s '{self.ready}' >&2; "
        as_run = strict if self.strictly else str
        if isinstance(sandbox, Landlock):
            if not verdict.read_only or (verdict.access is Access.FILES and not verdict.sudo):
                return Script("exec " + sandbox.start(Launch(announce + STRICT + as_run(line), self.hidden)))
            parts = list(split_pieces(line))
            if verdict.access is Access.SOCKETS and not verdict.sudo and sum(runs for _, runs in parts) == 1:
                return Script(
                    "exec " + sandbox.start(Launch(announce + LISTED_INSIDE + as_run(line), self.hidden, sockets=True))
                )
            pieces = [await self._piece(sandbox, text) if runs else text for text, runs in parts]
            trial = sandbox.start(Launch(announce))
            return Script(f"{LISTED}{trial} || exit\n{as_run(''.join(pieces))}", self._exposed)
        if not verdict.read_only:
            raise Problem("sandbox.not_listed", reason=verdict.reason)
        if isinstance(sandbox, Bubblewrap) and verdict.access is not Access.PRIVILEGED and not verdict.sudo:
            return Script(sandbox.start(Launch(announce + LISTED_INSIDE + as_run(line), self.hidden)), [line])
        return Script(LISTED + announce + as_run(line), [line])

    async def _piece(self, sandbox: Landlock, piece: str) -> str:
        if _CHANGE_FOLDER.fullmatch(piece):
            return piece
        verdict = classify(piece, self.rules)
        if verdict.access is Access.PRIVILEGED or _SUDO_LISTING.match(piece):
            return self._expose(piece)
        sudo, command = "", piece
        if verdict.sudo:
            if not (found := _SUDO.match(piece)):
                raise Problem("sandbox.sudo_first")
            command = piece[found.end() :]
            if found[1] or not self.abilities.root:
                sudo = f"sudo -H -u {found[1] or 'root'} "
                if not await self.may_sudo(sandbox, sudo.replace("sudo", "sudo -n", 1)):
                    return self._expose(piece)
        sockets = verdict.access is Access.SOCKETS
        return sudo + sandbox.start(Launch((LISTED_INSIDE if sockets else STRICT) + command, self.hidden, sockets))

    def _expose(self, piece: str) -> str:
        if _STARTS_OTHERS.search(piece):
            raise Problem("sandbox.not_plain")
        self._exposed.append(piece)
        found = _SUDO.match(piece)
        return piece[found.end() :] if found and self.abilities.root and not found[1] else piece


_JOINED = ("program", "list", "pipeline")


def split_pieces(line: str) -> Iterator[tuple[str, bool]]:
    """The whole line in order: its commands (True), and the `|`, `&&`, `||` and `;` between them (False)."""
    source, done = line.encode(), 0
    for start, end in _spans(parse(line)):
        yield source[done:start].decode(), False
        yield source[start:end].decode(), True
        done = end
    yield source[done:].decode(), False


def _spans(node: "Node") -> Iterator[tuple[int, int]]:
    body = node.child_by_field_name("body") if node.type == "redirected_statement" else None
    if body and body.type in _JOINED:
        # The grammar hangs the last command's redirects on the whole list.
        *spans, (start, _) = _spans(body)
        yield from (*spans, (start, node.end_byte))
    elif node.type in (*_JOINED, "subshell", "negated_command"):
        for child in node.named_children:
            yield from _spans(child)
    elif node.type != "comment":
        yield node.start_byte, node.end_byte
