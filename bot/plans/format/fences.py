"""What one fence of a plan file says: its kind, its attributes and its action."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum

from bot.domain.problem import Problem
from bot.plans.format.blocks import Fence
from bot.plans.format.characters import hidden_character
from bot.plans.format.parameters import NAME
from bot.plans.format.plan import Copy, Edit, Write

MAX_TIMEOUT = 7 * 24 * 3600


class Kind(StrEnum):
    COMMAND = "sh"
    UNDO = "sh undo"
    UNLESS = "sh unless"
    COPY = "copy"
    REBOOT = "reboot"
    EDIT = "diff"
    WRITE = "file"
    DEPENDS = "depends"
    QUOTE = "text"
    OTHER = ""


_LANGUAGES = {
    **dict.fromkeys(("sh", "bash", "shell"), Kind.COMMAND),
    **dict.fromkeys(("diff", "patch"), Kind.EDIT),
    **dict.fromkeys(("text", "txt", "log", "output"), Kind.QUOTE),
    "file": Kind.WRITE,
    "copy": Kind.COPY,
    "reboot": Kind.REBOOT,
    "depends": Kind.DEPENDS,
}
OF_ANY_STEP = ("host", "timeout", "reload", "undo")
_OF_EXACT_STEP = (*OF_ANY_STEP, "via", "waves", "pause")
_OF_FILE_STEP = (*_OF_EXACT_STEP, "path", "mode", "owner")
_ATTRIBUTES = {
    Kind.COMMAND: (*_OF_EXACT_STEP, "strict", "wait", "save"),
    Kind.UNDO: ("host", "via", "strict", "reload"),
    Kind.UNLESS: ("host", "via"),
    Kind.EDIT: (*_OF_FILE_STEP, "eol"),
    Kind.WRITE: (*_OF_FILE_STEP, "eol", "final-newline"),
    Kind.COPY: (*_OF_FILE_STEP, "from"),
    Kind.REBOOT: ("host", "timeout", "undo", "waves", "pause"),
    Kind.DEPENDS: ("host",),
}
_WAVE = "(?:[1-9][0-9]{0,5}|(?:[1-9][0-9]?|100)%|all)"
_ACCOUNT = r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}"
# The values that an attribute takes, and examples for an error message.
VALUES = {
    **dict.fromkeys(("strict", "reload", "final-newline"), ("yes|no", "yes, no")),
    "undo": ("none", "none"),
    "eol": ("lf|crlf", "lf, crlf"),
    "mode": ("0?[0-7]{3,4}", "0640, 755"),
    "owner": (f"{_ACCOUNT}(?::{_ACCOUNT})?", "shop, shop:www-data"),
    "waves": (f"{_WAVE}(?:,{_WAVE})*", "1,25%; 1,2,10; all"),
    "pause": ("first|[1-9][0-9]{0,5}[smh]?", "first, 90s, 5m"),
    "wait": ("[1-9][0-9]{0,5}[smh]?", "30, 90s, 2m"),
    "save": (NAME, "dump, old_version"),
}
_VALUE = r""""(?:[^"\\]|\\.)*"|'[^']*'|[^\s"'“”„‘’=]\S*"""
_WORD = re.compile(rf"\s*(?:([\w-]+)\s*=(?:\s+(?![\w-]+=))?({_VALUE})(?=\s|$)|(\S+))")
_SPACED_LIST = re.compile(r"(?i)(?<!\S)(?:host|waves)=(?:[\w.%-]+ ?, ?)+(?![\w-]+=)")
_DURATION = re.compile(r"([0-9]{1,9})([smh]?)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True)
class Label:
    """A fence's first line."""

    kind: Kind
    attributes: dict[str, str]


def label_of(fence: Fence) -> Label:
    language, rest = (*fence.info.split(maxsplit=1), "", "")[:2]
    kind = _LANGUAGES.get(language.lower(), Kind.OTHER)
    if kind in (Kind.OTHER, Kind.COPY, Kind.REBOOT) and "=" not in fence.info:
        return Label(Kind.OTHER, {})
    if kind is Kind.OTHER:
        raise Problem("plans.unknown_fence", line=fence.line)
    _refuse_hidden(fence.info, fence.line)
    words = [word[0] for word in _WORD.finditer(_SPACED_LIST.sub(lambda found: found[0].replace(" ", ""), rest))]
    roles = [word for word in words if word.strip().lower() in ("undo", "unless")]
    if kind is Kind.COMMAND and roles:
        kind, words = Kind(f"sh {roles[0].strip().lower()}"), [word for word in words if word != roles[0]]
    rest = "".join(words)
    return Label(kind, attributes_of(rest, fence.line, _ATTRIBUTES.get(kind, ())))


def attributes_of(text: str, line: int, allowed: tuple[str, ...]) -> dict[str, str]:
    _refuse_hidden(text, line)
    attributes: dict[str, str] = {}
    for word in _WORD.finditer(text.strip()):
        name, value = (word[1] or "").lower(), _unquoted(word[2] or "")
        written = word[0].strip()[:60]
        if name not in allowed or name in attributes or not value:
            raise Problem("plans.bad_attribute", line=line, word=written, allowed=", ".join(allowed) or "-")
        if name in VALUES:
            value = value if name in ("owner", "save") else value.lower()
            if not re.fullmatch(VALUES[name][0], value):
                raise Problem("plans.bad_value", line=line, word=written, examples=VALUES[name][1])
        attributes[name] = value
    return attributes


def seconds_of(timeout: str, line: int) -> int:
    duration = _DURATION.fullmatch(timeout.lower())
    seconds = int(duration[1]) * _SECONDS[duration[2]] if duration else 0
    if not 0 < seconds <= MAX_TIMEOUT:
        raise Problem("plans.bad_timeout", line=line, limit=MAX_TIMEOUT)
    return seconds


def command_of(fence: Fence) -> str:
    command = "\n".join(fence.body)
    _refuse_hidden(command, fence.line + 1)
    if not command.strip():
        raise Problem("plans.empty", line=fence.line)
    if command.lstrip().startswith("$ "):
        raise Problem("plans.prompt", line=fence.line + 1)
    return command


def paths_of(fence: Fence) -> list[str]:
    _refuse_hidden("\n".join(fence.body), fence.line + 1)
    return [line.strip() for line in fence.body if line.strip()]


def write_of(fence: Fence, attributes: dict[str, str]) -> Write:
    content = "".join(f"{line}\n" for line in fence.body)
    _refuse_hidden(content, fence.line + 1, odd_spaces=True)
    if attributes.get("final-newline") == "no":
        content = content.removesuffix("\n")
    return with_its_endings(Write(_path(fence, attributes), content, *_file_settings(attributes)))


def with_its_endings(write: Write) -> Write:
    """`eol` and the content agree. Content whose every line ends in CRLF says `eol=crlf` by itself."""
    eol = write.eol or ("crlf" if write.content.count("\r\n") == write.content.count("\n") > 0 else "")
    content = re.sub(r"\r?\n", "\r\n" if eol == "crlf" else "\n", write.content) if eol else write.content
    return replace(write, content=content, eol=eol)


def edit_of(fence: Fence, attributes: dict[str, str]) -> Edit:
    _refuse_hidden("\n".join(fence.body), fence.line + 1, odd_spaces=True)
    old, new = [], []
    for number, line in _hunk(fence):
        if line[:1] not in ("", " ", "-", "+"):
            raise Problem("plans.many_hunks" if line.startswith("@@") else "plans.bad_diff_line", line=number)
        if not line.startswith("+"):
            old.append(line[1:])
        if not line.startswith("-"):
            new.append(line[1:])
    if old == new and not attributes.keys() & {"eol", "mode", "owner"}:
        raise Problem("plans.no_change", line=fence.line)
    if old in ([], [""]) or new == [""]:  # an empty `new` removes the lines, so it can't also mean one blank line
        raise Problem("plans.no_anchor", line=fence.line)
    return Edit(_path(fence, attributes), "\n".join(old), "\n".join(new), *_file_settings(attributes))


def copy_of(fence: Fence, attributes: dict[str, str]) -> Copy:
    if "from" not in attributes:
        raise Problem("plans.no_source", line=fence.line)
    _, mode, owner = _file_settings(attributes)
    return Copy(_path(fence, attributes), *source_of(attributes["from"]), mode, owner)


def source_of(written: str) -> tuple[str, str]:
    """The path and the host in `db1:/a`."""
    found = re.fullmatch(r"(\w[\w.-]*|\{\{[^{}]*\}\}):(.+)", written)  # a placeholder is no host's name
    return (found[2], found[1]) if found else (written, "")


def _file_settings(attributes: dict[str, str]) -> tuple[str, int | None, str]:
    mode = int(attributes["mode"], 8) if "mode" in attributes else None
    return attributes.get("eol", ""), mode, attributes.get("owner", "")


def _hunk(fence: Fence) -> list[tuple[int, str]]:
    """The lines of a diff, without the header that `diff -u` or Git puts above them."""
    lines = [(number, line) for number, line in enumerate(fence.body, fence.line + 1) if not line.startswith("\\ ")]
    filled = [index for index, (_, line) in enumerate(lines) if line]
    lines = lines[filled[0] : filled[-1] + 1] if filled else []
    for index, (_, line) in enumerate(lines):
        if line.startswith("@@"):
            return lines[index + 1 :]
        if not line.startswith(("diff ", "index ", "--- ", "+++ ")):
            break
    return lines


def _path(fence: Fence, attributes: dict[str, str]) -> str:
    if "path" not in attributes:
        raise Problem("plans.no_path", line=fence.line)
    return attributes["path"]


def _unquoted(value: str) -> str:
    if value.startswith('"'):
        return re.sub(r'\\(["\\])', r"\1", value[1:-1])
    return value[1:-1] if value.startswith("'") else value


def _refuse_hidden(text: str, line: int, odd_spaces: bool = False) -> None:
    if hidden := hidden_character(text, odd_spaces=odd_spaces):
        raise Problem("plans.hidden", line=line + text.count("\n", 0, hidden[0]), character=hidden[1])
