"""Cutting a plan file into headings, fences and lines of text.

A Markdown library would quietly read a misplaced fence as prose and turn tabs into spaces. Here the first is an
error, and a fence's content is kept exactly.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bot.domain.problem import Problem
from bot.plans.format.characters import FENCE_MARK, HIDING_HTML, visible

ITEM = re.compile(r"(?:(?P<number>\d{1,9})[.)](?!\d)|[-*+•–](?=\s|$))\s*(?P<text>.*)")

_OPENING = re.compile(r"([ \t]*)(`{3,}(?=[^`]*$)|~{3,})(.*)")
_HEADING = re.compile(r"[ \t]*(#{1,6})(?:\s(.*)|$)|(#{2,6})(\w.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_CODE_SPAN = re.compile(r"``[^`]+``|`[^`]+`")
_FRONT_MATTER = re.compile(r"---\n(?:[\w \t][^\n`~<]*\n)+---\n")


@dataclass(frozen=True)
class Heading:
    line: int
    level: int
    text: str


@dataclass(frozen=True)
class Fence:
    line: int
    info: str
    body: tuple[str, ...]


@dataclass(frozen=True)
class Text:
    line: int
    indent: int
    text: str


Block = Heading | Fence | Text
_Lines = Iterator[tuple[int, str]]


def blocks(text: str) -> list[Block]:
    front_matter = _FRONT_MATTER.match(text)
    head = front_matter[0] if front_matter else ""
    lines = enumerate(text[len(head) :].split("\n"), head.count("\n") + 1)
    found: list[Block] = []
    for number, line in lines:
        if opening := _OPENING.fullmatch(line):
            found.append(_fence(number, opening, lines))
        elif "\x1b" in line:
            raise Problem("plans.hidden", line=number, character="U+001B")
        elif _UNDERLINE.fullmatch(line.rstrip()):
            _underline(found, 1 if line[0] == "=" else 2)
        else:
            found.append(_prose(number, visible(_without_comments(number, line, lines))))
    return found


def _prose(number: int, line: str) -> Heading | Text:
    if FENCE_MARK.search(line):
        raise Problem("plans.stray_fence", line=number)
    if heading := _HEADING.fullmatch(line):
        text = (heading[2] or heading[4] or "").strip()
        bare = text.rstrip("#")
        return Heading(number, len(heading[1] or heading[3]), bare.strip() if bare.endswith(" ") else text)
    return Text(number, _width(line[: len(line) - len(line.lstrip())]), line.strip())


def _underline(found: list[Block], level: int) -> None:
    """Makes a heading of a lone line above it. Anywhere else it is a rule, which says nothing."""
    match found[-2:]:
        case [Text(text="") | Heading() | Fence(), Text(indent=0) as above] | [Text(indent=0) as above]:
            if above.text and not ITEM.fullmatch(above.text):
                found[-1] = Heading(above.line, level, above.text)


def _without_comments(number: int, line: str, lines: _Lines) -> str:
    kept = []
    masked = _masked(line)
    position = 0
    while html := HIDING_HTML.search(masked, position):
        if not line.startswith("<!--", html.start()):
            raise Problem("plans.html", line=number)
        kept.append(line[position : html.start()])
        position = html.end()
        while (end := line.find("-->", position)) < 0:
            following = next(lines, None)
            if following is None or FENCE_MARK.search(line, position):
                raise Problem("plans.commented", line=number)
            line, position = following[1], 0
            masked = _masked(line)
        if FENCE_MARK.search(line, position, end):
            raise Problem("plans.commented", line=number)
        position = end + len("-->")
    return "".join(kept) + line[position:]


def _masked(line: str) -> str:
    return _CODE_SPAN.sub(lambda span: " " * len(span[0]), line) if "<" in line else line


def _fence(start: int, opening: re.Match[str], lines: _Lines) -> Fence:
    indent, marks, info = opening.groups()
    body: list[str] = []
    for _, line in lines:
        content = line.lstrip(" \t")
        if content.startswith(marks) and _width(line[: -len(content)]) < _width(indent) + 4:
            if content.rstrip().strip(marks[0]):
                break  # the next fence opens, so this one's end was forgotten
            return Fence(start, info.strip(), _dedented(start, body, indent))
        body.append(line)
    raise Problem("plans.unclosed", line=start)


def _dedented(start: int, body: list[str], indent: str) -> tuple[str, ...]:
    first = next((line for line in body if line.strip()), "")
    if not indent or (first and not first[0].isspace()):
        return tuple(body)
    spellings = (indent, indent.expandtabs(4), indent.replace("    ", "\t"))
    lines = []
    for number, line in enumerate(body, start + 1):
        margin = next((spelling for spelling in spellings if line.startswith(spelling)), None)
        if margin is None and line.strip():
            raise Problem("plans.indentation", line=number)
        lines.append(line[len(margin) :] if margin else "")
    return tuple(lines)


def _width(indent: str) -> int:
    return len(indent.expandtabs(4))
