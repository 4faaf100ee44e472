"""Going through folders: the walk, name patterns, and a report of bounded size."""

import fnmatch
import posixpath
import re
from collections import deque
from collections.abc import AsyncIterator, Callable
from pathlib import PurePosixPath

from bot.domain.problem import Problem
from bot.hosts.files.disk import FileInfo
from bot.hosts.host import Host, printable

_NOTE_ROOM = 300
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)}")
_NEVER_ENTERED = {".git", ".hg", ".svn"}
_KERNEL_FOLDERS = {"/proc", "/sys", "/dev"}  # endless, and only wanted when named
_UNREADABLE = {"denied", "missing", "protected", "not_folder", "not_regular", "is_folder", "file_failed"}


class Report:
    """Lines up to a size, and notes on what is left out."""

    def __init__(self, characters: int) -> None:
        self._room = max(characters - _NOTE_ROOM, characters // 2)
        self.lines: list[str] = []
        self.full = False
        self.unreadable = 0

    def add(self, line: str) -> None:
        if not self.full and (len(line) < self._room or not self.lines):
            self.lines.append(line[: self._room])
        self._room -= len(line) + 1
        self.full = self._room < 0

    def skip(self, problem: Problem) -> None:
        """One bad file doesn't end a search; a bad connection does."""
        if problem.phrase.key.removeprefix("hosts.") not in _UNREADABLE:
            raise problem
        self.unreadable += 1

    def text(self, nothing: str, *notes: str) -> str:
        notes += (f"Skipped as unreadable: {self.unreadable}." if self.unreadable else "",)
        return "\n".join([*(self.lines or [nothing]), *(f"[{note}]" for note in notes if note)])


def shown_path(root: str, relative: str) -> str:
    return printable(str(PurePosixPath(root, relative)))


async def walk(
    host: Host, root: str, report: Report, enter: Callable[[str], bool]
) -> AsyncIterator[list[tuple[str, FileInfo]]]:
    """Each folder's entries with their paths from `root`, shallow ones first. Links are not followed."""
    waiting = deque([("", root)])
    while waiting:
        prefix, folder = waiting.popleft()
        try:
            entries = await host.entries(folder)
        except Problem as problem:
            if not prefix:
                raise
            report.skip(problem)
            continue
        named = [(posixpath.basename(entry.path), entry) for entry in entries]
        batch = [(prefix + name, entry) for name, entry in named if name not in _NEVER_ENTERED]
        waiting += [
            (relative + "/", entry.path)
            for relative, entry in batch
            if entry.kind == "folder" and entry.path not in _KERNEL_FOLDERS and enter(relative)
        ]
        yield batch


class Names:
    """A glob over relative paths."""

    def __init__(self, pattern: str) -> None:
        options = [pattern.strip().rstrip("/") or "*"]
        while found := next(filter(None, map(_BRACES.search, options)), None):
            options.remove(option := found.string)
            options += [option[: found.start()] + each + option[found.end() :] for each in found[1].split(",")]
            if len(options) > 100:
                raise Problem("hosts.bad_pattern", pattern=pattern[:100], reason="more than 100 alternatives")
        self._options = [
            [part for part in option.split("/") if part not in ("", ".")] if "/" in option else ["**", option]
            for option in options
        ]

    def match(self, relative: str) -> bool:
        return any(len(parts) in _reached(parts, relative) for parts in self._options)

    def may_hold(self, folder: str) -> bool:
        return any(_reached(parts, folder) - {len(parts)} for parts in self._options)


def _reached(parts: list[str], relative: str) -> set[int]:
    """How many parts of the pattern the path can use up."""

    def past_stars(places: set[int]) -> set[int]:
        for index, part in enumerate(parts):
            if part == "**" and index in places:
                places.add(index + 1)
        return places

    places = past_stars({0})
    for name in relative.split("/"):
        fitting = (index for index in places if index < len(parts) and fnmatch.fnmatchcase(name, parts[index]))
        places = past_stars({index + (parts[index] != "**") for index in fitting})
    return places
