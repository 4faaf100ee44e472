"""A folder's source files and their languages: none that Git ignores, none of the bot's own, none through a link."""

import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from bot.domain.package_data import data_table, data_text
from bot.domain.text import decode_text
from bot.hosts.files.protection import Survey, look

MOST_FILES = 50_000
MOST_ENTRIES = 500_000
LARGEST_FILE = 1_000_000
_NEVER_ENTERED = {".git", ".hg", ".svn", "node_modules", "site-packages", "__pycache__"}
_MOST_STARS = 4  # in one pattern; with more, matching one long name can take minutes


@dataclass(frozen=True)
class Language:
    name: str
    grammar: str  # module and function
    suffixes: str
    query_files: str

    @property
    def query(self) -> str:
        return "".join(data_text(f"integrations/graph/queries/{name}.scm") for name in self.query_files.split())


_LANGUAGES = [Language(**each) for each in data_table("integrations/graph/languages.toml")["languages"]]
_BY_SUFFIX = {suffix: language for language in _LANGUAGES for suffix in language.suffixes.split()}


def language_of(path: str) -> Language | None:
    _, dot, suffix = path.rpartition(".")
    return _BY_SUFFIX.get(suffix.lower()) if dot else None


@dataclass(frozen=True)
class _Rule:
    base: str  # the folder that it was written in
    pattern: re.Pattern[str]
    ignores: bool


@dataclass
class Listing:
    files: dict[str, tuple[int, int]] = field(default_factory=dict)  # relative path: time of change, size
    too_large: int = 0
    cut: bool = False


def list_sources(root: Path, survey: Survey) -> Listing:
    listing, seen = Listing(), 0
    waiting = [("", _rules(root / ".git/info/exclude", ""))]
    while waiting and not listing.cut:
        prefix, rules = waiting.pop()
        entries = _entries(root / prefix)
        if any(entry.name == ".gitignore" for entry in entries):
            rules = [*rules, *_rules(root / prefix / ".gitignore", prefix)]
        for entry in entries:
            path, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
            wanted = entry.name not in _NEVER_ENTERED if is_folder else language_of(entry.name)
            if not wanted or not path.isprintable() or _is_ignored(rules, path + "/" * is_folder):
                continue
            if not (found := look(entry.path, follow=False)) or survey.holds(found):
                continue
            if is_folder:
                waiting.append((f"{path}/", rules))
            elif found.st_size > LARGEST_FILE:
                listing.too_large += 1
            elif stat.S_ISREG(found.st_mode):
                listing.files[path] = found.st_ctime_ns, found.st_size  # `cp -p` and `tar` keep mtime
        seen += len(entries)
        listing.cut = bool(waiting) and (len(listing.files) >= MOST_FILES or seen >= MOST_ENTRIES)
    return listing


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def _is_ignored(rules: list[_Rule], path: str) -> bool:
    """The last rule that fits decides. A folder's path ends with a slash."""
    return next((rule.ignores for rule in reversed(rules) if rule.pattern.search(path[len(rule.base) :])), False)


def _rules(file: Path, base: str) -> list[_Rule]:
    found, lines, rules = look(file, follow=False), [], []
    if found and stat.S_ISREG(found.st_mode) and found.st_size <= LARGEST_FILE:
        with suppress(OSError):
            lines = decode_text(file.read_bytes(), "replace").splitlines()
    for line in lines:
        if len(re.findall(r"\*+", line)) > _MOST_STARS:
            continue
        # In Git a line speaks only of the entry that it names. Left alone, pathspec lets `!x/` take back
        # everything under x, and `x/**` match x itself.
        with suppress(ValueError, re.error):  # Git skips a broken line too
            regex, ignores = GitIgnoreSpecPattern.pattern_to_regex(re.sub(r"/\*\*(/?) *$", r"/**/*\1", line))
            if regex:
                rules.append(_Rule(base, re.compile(rf"(?:{regex})\Z"), bool(ignores)))
    return rules
