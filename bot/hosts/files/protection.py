"""Recognising the bot's own files on this machine, under whatever name."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

Identity = tuple[int, int]  # device and inode

# Of every process, since the bot's parent holds the same secrets as the bot.
_MEMORY = re.compile(r"/proc/(kcore|\d+/(task/\d+/)?(environ|mem))")


class Survey:
    """The protected files as they are now. It blocks, and is good for one operation."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.roots = {str(path) for path in paths}
        self._identities = {identity(found) for path in paths if (found := look(path))}
        self._contents: list[os.stat_result] | None = None
        self._folders: dict[str, bool] = {}

    def among(self, paths: list[str]) -> set[str]:
        return set(filter(self.covers, paths))

    def covers(self, path: str) -> bool:
        """`path` is absolute, with no links before its last part."""
        if path in self.roots or _MEMORY.fullmatch(path):
            return True
        if (found := look(path, follow=False)) and self.holds(found):
            return True
        if (folder := path.rpartition("/")[0] or "/") == path:
            return False
        if folder not in self._folders:
            self._folders[folder] = self.covers(folder)
        return self._folders[folder]

    def holds(self, found: os.stat_result) -> bool:
        if identity(found) in self._identities:
            return True
        linked = stat.S_ISREG(found.st_mode) and found.st_nlink > 1
        return linked and any(os.path.samestat(found, each) for each in self.contents() if each.st_nlink > 1)

    def contents(self) -> list[os.stat_result]:
        """Every protected file and folder, at any depth."""
        if self._contents is None:
            self._contents = [found for root in self.roots for found in _tree(root)]
        return self._contents


def identity(found: os.stat_result) -> Identity:
    return found.st_dev, found.st_ino


def look(path: str | Path, *, follow: bool = True) -> os.stat_result | None:
    with suppress(OSError):
        return os.stat(path, follow_symlinks=follow)  # noqa: PTH116
    return None


def _tree(root: str) -> Iterator[os.stat_result]:
    if found := look(root):
        yield found
    for folder, folders, files in os.walk(root):
        yield from filter(None, (look(f"{folder}/{name}", follow=False) for name in folders + files))
