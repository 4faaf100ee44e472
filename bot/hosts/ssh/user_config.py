"""The lines of ssh_config that bear on a login, and what they come to on a machine without `ssh`.

paramiko's reader skips `Include` and runs `Match exec`; this one does the opposite.
"""

import getpass
import glob
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bot.domain.problem import Problem
from bot.domain.text import decode_text

Options = dict[str, list[str]]
Statement = tuple[str, tuple[str, ...]]
Block = tuple[Statement | None, list["Statement | list[Block]"]]  # a `Host` or `Match` line, and what is under it

BROKEN = "broken"  # stands for what we can't read: the file, and the line's number or the system's reason
_PROXIES = {"proxyjump", "proxycommand"}  # whichever comes first rules out the other
_LISTS = {"identityfile", "certificatefile"}
_USED = {
    *("hostname", "canonicalizehostname", "port", "user", "bindaddress", *_PROXIES, "proxyusefdpass"),
    *(*_LISTS, "identitiesonly", "identityagent", "pkcs11provider"),
    *("hostkeyalias", "userknownhostsfile", "globalknownhostsfile"),
}


def matches(name: str, patterns: Sequence[str], exact_case: bool = False) -> bool:
    """OpenSSH's patterns: `*`, `?`, and `!` to exclude. Brackets are literal."""
    whole = " ".join(patterns).lower()
    if "*" not in whole and "?" not in whole and name.lower() not in whole:
        return False  # at once, since each host of a fleet is held against the lines of all the others

    def fits(pattern: str) -> bool:
        if "*" not in pattern and "?" not in pattern:
            return pattern == name if exact_case else pattern.lower() == name.lower()
        expression = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
        return bool(re.fullmatch(expression, name, re.NOFLAG if exact_case else re.IGNORECASE))

    excluded = any(fits(pattern[1:]) for pattern in patterns if pattern.startswith("!"))
    return not excluded and any(fits(pattern) for pattern in patterns if not pattern.startswith("!"))


def local_user() -> str:
    with suppress(KeyError, OSError):  # a container may run under an id with no name
        return getpass.getuser()
    return ""


class UserConfig:
    """Files with all that they include, as they were at one time."""

    def __init__(self, sources: Sequence[tuple[str, str]]) -> None:
        self.answers: dict[object, tuple[float, Options]] = {}  # from `ssh`, each with its expiry
        self.runs_commands = self.changeable = False
        self.paths: dict[str, object] = {}
        self._patterns: dict[str, list[str]] = {}
        self._blocks = [block for file, base in sources for block in self._read(file, base, ())]

    @property
    def is_current(self) -> bool:
        same_files = all(_found(pattern) == names for pattern, names in self._patterns.items())
        return same_files and all(_state(path) == state for path, state in self.paths.items())

    def statements(self, applies: Callable[[Statement], bool]) -> Iterator[Statement]:
        def walk(blocks: list[Block]) -> Iterator[Statement]:
            for condition, lines in blocks:
                if lines and (not condition or applies(condition)):
                    for line in lines:
                        yield from walk(line) if isinstance(line, list) else [line]

        return walk(self._blocks)

    def options_for(self, alias: str, user: str | None) -> Options:
        """The first value of each keyword wins; keys and certificates add up."""
        options: Options = {"user": [user]} if user else {}

        def applies(line: Statement) -> bool:
            return matches(alias, line[1]) if line[0] == "host" else _criteria_hold(line[1], alias, options)

        for keyword, words in self.statements(applies):
            if keyword == BROKEN and not words[1].isdigit():
                raise Problem("hosts.file_failed", path=words[0], reason=words[1])
            if keyword == BROKEN:
                raise Problem("hosts.bad_ssh_config", path=words[0], line=int(words[1]))
            if keyword in _LISTS:
                options.setdefault(keyword, []).extend(words)
            elif not (keyword in _PROXIES and _PROXIES & options.keys()):
                options.setdefault(keyword, [*words])
        return options

    def _read(self, file: str, base: str, parents: tuple[str, ...]) -> list[Block]:
        self.paths[file] = _state(file)
        try:
            content = decode_text(Path(file).read_bytes(), "replace")
        except (FileNotFoundError, IsADirectoryError):
            return []
        except OSError as error:
            return [(None, [(BROKEN, (file, str(error.strerror)))])]
        blocks: list[Block] = [(None, [])]
        for number, text in enumerate(content.splitlines(), 1):
            keyword, words = line = _statement(text)
            if keyword and (not words or file in parents or len(parents) > 16):
                self.runs_commands = True  # for all we know
                return [(None, [(BROKEN, (file, str(number)))]), *blocks]
            if keyword in ("host", "match"):
                blocks.append((line, []))
            lines = blocks[-1][1]
            if keyword == "match":
                criteria = {word.lower().lstrip("!").partition("=")[0] for word in words}
                self.runs_commands |= "exec" in criteria
                self.changeable |= bool(criteria & {"exec", "localnetwork"})
                if "exec" in criteria:  # it counts even with nothing under it: it may renew a certificate
                    lines.append(line)
            elif keyword == "include":
                if re.search(r"%|\$\{", text):  # only `ssh` can follow it
                    self.runs_commands = self.changeable = True
                    lines.append(line)
                for pattern in (str(Path(base, os.path.expanduser(word))) for word in words):  # noqa: PTH111
                    self._patterns[pattern] = names = _found(pattern)
                    lines += filter(None, [self._read(name, base, (*parents, file)) for name in names])
            elif keyword in _USED:
                self.changeable |= keyword == "canonicalizehostname"
                condition = blocks[-1][0]
                lines += [condition, line] if condition and condition[0] == "match" else [line]
        return [block for block in blocks if block[1]]


_known: dict[object, UserConfig] = {}


def read(*sources: tuple[str, str]) -> UserConfig:
    """Each source is a file, and the folder in which its relative includes lie."""
    if not (known := _known.get(sources)) or not known.is_current:
        known = _known[sources] = UserConfig(sources)
    return known


def _found(pattern: str) -> list[str]:
    return sorted(glob.glob(pattern))  # noqa: PTH207


def _state(path: str) -> object:
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError as error:
        return error.errno
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _statement(line: str) -> Statement:
    if not (found := re.fullmatch(r"(\w+)(?:\s*=\s*|\s+)(.+)", line.strip())):
        return "", ()
    keyword = found[1].lower()
    if keyword.endswith("command"):
        return keyword, (found[2],)
    with suppress(ValueError):
        return keyword, tuple(shlex.split(re.sub(r"\s#[^\"]*$", "", found[2])))
    return keyword, ()


def _criteria_hold(words: Sequence[str], alias: str, options: Options) -> bool:
    facts = {
        "host": options.get("hostname", [alias])[0].replace("%h", alias),
        "originalhost": alias,
        "user": options.get("user", [local_user()])[0],
        "localuser": local_user(),
    }
    remaining = iter(words)
    for word in remaining:
        criterion = word.lower().removeprefix("!")
        if criterion in facts:
            holds = matches(facts[criterion], next(remaining, "").split(","))
        elif criterion in ("all", "final"):
            holds = True
        else:
            return False  # `exec` above all, negated or not
        if holds == word.startswith("!"):
            return False
    return True
