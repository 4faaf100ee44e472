"""Keeping the bot's own files from a command where the kernel can't: by the paths that the command names."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from bot.domain.problem import Problem
from bot.hosts.host import Host

_MAX_WORDS = 200
_INTO_A_PROCESS = re.compile(
    r"/proc/(?:[^/]+/)+(?:environ|mem|(?:root|cwd|fd|map_files)/.+)$|/proc/(?:kcore$|.+/.*[*?\[])"
)
_READS_TREES = re.compile(
    r"\b(?:rg|rgrep|ag|ack|xargs|tar|diff)\b|\s-(?:exec|execdir)\s|--no-index|--untracked"
    r"|grep\b[^|;&]*\s(?:-[A-Za-z]*[rR]|--(?:dereference-)?recursive|-d\s*recurse|--directories)"
)
_UNKNOWN_PART = re.compile(r"\$\{[^}]*\}|\$\w+|\{[^}]*\}")


async def refuse_hidden_paths(host: Host, line: str, exposed: Sequence[str], hidden: Sequence[str]) -> None:
    """`exposed` holds those commands of `line` that the kernel won't confine."""
    words = list(dict.fromkeys(word for command in exposed for word in _words(command)))
    if len(words) > _MAX_WORDS:
        raise Problem("sandbox.too_long")
    folders = ["."]
    everything = list(_words(line))
    for at, word in enumerate(everything[:-1]):
        if word in ("cd", "-C"):
            folders += [posixpath.join(folder, everything[at + 1]) for folder in dict.fromkeys([".", folders[-1]])]
    reads_trees = any(_READS_TREES.search(command) for command in exposed)
    if reads_trees and not any(word.startswith("/") for word in words):
        words.append(".")
    for word in words:
        for path in dict.fromkeys(posixpath.join(folder, word) for folder in folders):
            if await _reaches(host, path, hidden, reads_trees):
                raise Problem("sandbox.hidden", path=word)


def _words(command: str, depth: int = 0) -> Iterator[str]:
    """Everything in a command that could be a path: its words, flags' values, and the words of quoted scripts."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    for word in words:
        word = re.sub(r"^\$(?:HOME\b|\{HOME\})", "~", re.sub(r"^\$(?:PWD\b|\{PWD\})", ".", word))
        yield word
        if value := re.fullmatch(r"(?:[^=]*=@?|-[A-Za-z]|@|file://)(.+)", word):
            yield value[1]
        if depth < 3 and re.search(r"[\s<]", word) and word != command:
            yield from _words(word, depth + 1)


async def _reaches(host: Host, path: str, hidden: Sequence[str], reads_trees: bool) -> bool:
    path = _UNKNOWN_PART.sub("*", path) if path.count("/") > path.startswith("./") else path
    path = re.sub(r"^.*/(?=~(?:/|$))", "", path)
    spellings = [posixpath.normpath(re.sub("^/+", "/", path))]
    with suppress(Problem):  # not a path that this account can follow; its spelling still counts
        spellings.append(await host.resolve(path))
    for spelling in spellings:
        if _INTO_A_PROCESS.match(spelling):
            return True
        named = PurePosixPath(spelling).parts
        for secret in (PurePosixPath(each).parts for each in hidden):
            # Without case, as on macOS.
            pairs = zip(map(str.lower, secret), map(str.lower, named), strict=False)
            alike = all(part == pattern or fnmatchcase(part, pattern) for part, pattern in pairs)
            if spelling.startswith("/") and alike and (reads_trees or len(named) >= len(secret)):
                return True
    return False
