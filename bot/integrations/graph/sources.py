"""Listing a folder's source files: none that Git ignores, none of the bot's own, and nothing through a link."""

import fnmatch
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bot.domain.problem import Problem
from bot.hosts.protection import Survey, look
from bot.hosts.walking import Names
from bot.integrations.graph.languages import language_of

MOST_FILES = 50_000
MOST_ENTRIES = 500_000
LARGEST_FILE = 1_000_000
_NEVER_ENTERED = {".git", ".hg", ".svn", "node_modules", "site-packages", "__pycache__"}


@dataclass(frozen=True)
class _Rule:
    base: str  # the folder that it was written in
    fits: Callable[[str], object]
    anchored: bool
    folders_only: bool
    ignores: bool


@dataclass
class Listing:
    files: dict[str, tuple[int, int]] = field(default_factory=dict)  # relative path: time of change, size
    too_large: int = 0
    cut: bool = False


def list_sources(root: Path, survey: Survey) -> Listing:
    listing, seen = Listing(), 0
    waiting = [("", list(_rules(root / ".git/info/exclude", "")))]
    while waiting and not listing.cut:
        prefix, rules = waiting.pop()
        entries = _entries(root / prefix)
        if any(entry.name == ".gitignore" for entry in entries):
            rules = [*rules, *_rules(root / prefix / ".gitignore", prefix)]
        for entry in entries:
            path, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
            wanted = entry.name not in _NEVER_ENTERED if is_folder else language_of(entry.name)
            if not wanted or not path.isprintable() or _is_ignored(rules, path, entry.name, is_folder):
                continue
            if not (found := look(entry.path, follow=False)) or survey.holds(found):
                continue
            if is_folder:
                waiting.append((f"{path}/", rules))
            elif found.st_size > LARGEST_FILE:
                listing.too_large += 1
            elif stat.S_ISREG(found.st_mode):
                listing.files[path] = found.st_mtime_ns, found.st_size
        seen += len(entries)
        listing.cut = bool(waiting) and (len(listing.files) >= MOST_FILES or seen >= MOST_ENTRIES)
    return listing


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def _is_ignored(rules: list[_Rule], path: str, name: str, is_folder: bool) -> bool:
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and rule.fits(path[len(rule.base) :] if rule.anchored else name):
            return rule.ignores
    return False


def _rules(file: Path, base: str) -> Iterator[_Rule]:
    found, lines = look(file, follow=False), []
    if found and stat.S_ISREG(found.st_mode) and found.st_size <= LARGEST_FILE:
        with suppress(OSError):
            lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    for line in map(str.rstrip, lines):
        if line.startswith("#") or not (pattern := line.removeprefix("!").removesuffix("/")):
            continue
        pattern = re.sub(r"\\([*?[])|([{])", r"[\1\2]", pattern.replace("[^", "[!")).replace("\\", "")
        anchored = "/" in pattern
        with suppress(Problem, re.error):
            fits = Names(re.sub(r"/\*\*$", "/**/*", pattern)) if anchored else re.compile(fnmatch.translate(pattern))
            yield _Rule(base, fits.match, anchored, line.endswith("/"), not line.startswith("!"))
