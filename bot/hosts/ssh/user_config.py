"""Reading ssh_config. paramiko's reader skips `Include` and runs `Match exec`; this one does the opposite."""

import getpass
import glob
import re
import shlex
from contextlib import suppress
from functools import cache
from pathlib import Path

from bot.domain.problem import Problem
from bot.domain.text import decode_text

Options = dict[str, list[str]]


def matches(name: str, patterns: list[str]) -> bool:
    """OpenSSH's patterns: `*`, `?`, and `!` to exclude. Brackets are literal."""

    def fits(pattern: str) -> bool:
        if "*" not in pattern and "?" not in pattern:
            return pattern.lower() == name.lower()
        return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), name, re.IGNORECASE))

    excluded = any(fits(pattern[1:]) for pattern in patterns if pattern.startswith("!"))
    return not excluded and any(fits(pattern) for pattern in patterns if not pattern.startswith("!"))


def local_user() -> str:
    with suppress(KeyError, OSError):  # a container may run under an id with no name
        return getpass.getuser()
    return ""


def options_for(alias: str, file: Path, user: str | None = None) -> Options:
    """The first value of each lower-cased keyword wins; identity files add up."""
    options: Options = {"user": [user]} if user else {}
    _read(file, alias, options, file.parent, depth=0)
    return options


def _read(file: Path, alias: str, options: Options, base: Path, depth: int) -> None:
    try:
        lines = decode_text(file.read_bytes(), "replace").splitlines()
    except (FileNotFoundError, IsADirectoryError):
        return
    except OSError as error:
        raise Problem("hosts.file_failed", path=str(file), reason=error.strerror) from None
    applies = True
    for number, line in enumerate(lines, 1):
        keyword, words = _statement(line)
        if not keyword:
            continue
        if not words or depth > 16:
            raise Problem("hosts.bad_ssh_config", path=str(file), line=number)
        if keyword == "host":
            applies = matches(alias, words)
        elif keyword == "match":
            applies = _criteria_hold(words, alias, options)
        elif applies and keyword == "include":
            for word in words:
                for name in sorted(glob.glob(str(base / Path(word).expanduser()))):  # noqa: PTH207
                    _read(Path(name), alias, options, base, depth + 1)
        elif applies and keyword == "identityfile":
            options.setdefault(keyword, []).extend(words)
        elif applies and not (keyword in _PROXIES and _PROXIES & options.keys()):
            options.setdefault(keyword, [*words])


@cache  # a fleet's file is gone through once for each of its hosts
def _statement(line: str) -> tuple[str, list[str]]:
    if not (found := re.fullmatch(r"(\w+)(?:\s*=\s*|\s+)(.+)", line.strip())):
        return "", []
    keyword = found[1].lower()
    with suppress(ValueError):
        return keyword, [found[2]] if keyword.endswith("command") else shlex.split(re.sub(r"\s#[^\"]*$", "", found[2]))
    return keyword, []


_PROXIES = {"proxyjump", "proxycommand"}  # whichever comes first rules out the other


def _criteria_hold(words: list[str], alias: str, options: Options) -> bool:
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
