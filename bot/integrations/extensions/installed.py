"""The extensions in the workspace. Edits take effect at the next look."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from bot.integrations.extensions.manifest import CODE, MANIFEST, Extension, read_extension

log = logging.getLogger(__name__)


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
