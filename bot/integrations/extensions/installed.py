"""The workspace's extensions, whose edits take effect at the next look, and running one in a child process."""

import base64
import json
import logging
import shlex
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.hosts.commands import Outcome
from bot.hosts.host import LOCAL, Host
from bot.hosts.sandbox.probe import Level
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.i18n.texts import ENGLISH
from bot.integrations.extensions.manifest import CODE, MANIFEST, Extension, read_extension

log = logging.getLogger(__name__)

LONGEST_ANSWER = 100_000
_KEEP = 12 * LONGEST_ANSWER + 100  # JSON may spend twelve bytes on a character
_CHILD = shlex.join([sys.executable, "-I", "-B", str(Path(__file__).with_name("child.py"))])


@dataclass
class _Entry:
    stamp: list[tuple[int, int]]
    found: Extension | Problem
    failures: dict[str, Problem] = field(default_factory=dict)  # by function, until it works or is edited


class Installed:
    def __init__(self, config: Config) -> None:
        self._folder = config.workspace / "extensions"
        self._entries: dict[Path, _Entry] = {}
        self._skipped: list[Problem] = []

    @property
    def problems(self) -> list[Problem]:
        return [*self._skipped, *(problem for entry in self._entries.values() for problem in entry.failures.values())]

    def working(self, reserved: Collection[str]) -> list[Extension]:
        """One that wants a reserved tool name, or an earlier extension's tool or command, is skipped."""
        self._entries = {folder: self._entry(folder) for folder in self._folders()}
        taken, working, skipped = set(reserved), [], []
        for entry in self._entries.values():
            if isinstance(found := entry.found, Problem):
                skipped.append(found)
                continue
            names = {*found.manifest.tools, *(f"/{name}" for name in found.manifest.commands)}
            if clashes := names & taken:
                skipped.append(Problem("integrations.extension_clash", name=found.name, taken=min(clashes)))
                continue
            taken |= names
            working.append(found)
        known = [problem.phrase for problem in self._skipped]
        for problem in skipped:
            if problem.phrase not in known:
                log.warning("%s", ENGLISH.tell_plain(problem))
        self._skipped = skipped
        return working

    def note(self, extension: Extension, function: str, failure: Problem | None) -> None:
        failures = entry.failures if (entry := self._entries.get(extension.folder)) else {}
        failures.pop(function, None)
        if failure:
            log.warning("%s", ENGLISH.tell_plain(failure))
            failures[function] = failure

    def _folders(self) -> list[Path]:
        with suppress(OSError):
            return sorted(path for path in self._folder.iterdir() if path.name[0] not in "._" and path.is_dir())
        return []

    def _entry(self, folder: Path) -> _Entry:
        stamp = []
        for name in (MANIFEST, CODE):
            with suppress(OSError):
                stamp.append(((found := (folder / name).stat()).st_ctime_ns, found.st_size))
        if (known := self._entries.get(folder)) and known.stamp == stamp:
            return known
        try:
            return _Entry(stamp, read_extension(folder))
        except Problem as problem:
            return _Entry(stamp, problem)


async def call_in_child(
    extension: Extension,
    function: str,
    positional: Sequence[Any],
    named: Mapping[str, Any],
    *,
    host: Host,
    shell: ReadOnlyShell,
) -> str:
    request = {"folder": str(extension.folder), "function": function, "positional": positional, "named": named}
    data = json.dumps({**request, "longest": LONGEST_ANSWER}, default=str).encode()
    seconds = extension.manifest.timeout_seconds
    if extension.read_only and await shell.level(LOCAL) is Level.ENFORCED:
        # The sandbox takes a command and no input.
        line = f"printf %s {base64.b64encode(data).decode()} | base64 -d | {_CHILD}"
        outcome = await shell.run(LOCAL, line, seconds=seconds, keep=_KEEP)
    else:
        outcome = await host.run(_CHILD, seconds=seconds, stdin=data, keep=_KEEP)
    return _answer(extension, function, outcome)


def _answer(extension: Extension, function: str, outcome: Outcome) -> str:
    if outcome.exit_code is None:
        seconds = f"{extension.manifest.timeout_seconds:g}"
        raise Problem("integrations.extension_slow", name=extension.name, function=function, seconds=seconds)
    try:
        answer: dict[str, str] = json.loads(outcome.stdout)
    except ValueError:
        said = outcome.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        answer = {"error": f"exit {outcome.exit_code} {said}".strip()}
    if "error" in answer:
        raise Problem("integrations.extension_failed", name=extension.name, function=function, reason=answer["error"])
    return answer["text"].encode(errors="replace").decode()
