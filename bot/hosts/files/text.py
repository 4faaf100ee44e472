"""Editing a text file without disturbing its encoding, line endings or stray bytes."""

import codecs
import difflib
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from bot.domain.problem import Problem

LEGACY = "latin-1"  # the real 8-bit encoding can't be known, but this one gives every byte back

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_ENDINGS = {"crlf": "\r\n", "cr": "\r", "lf": "\n"}
_STRAY = re.compile("[\udc80-\udcff]")
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\v\f\r\x1b"))
_MOST_COMPARED = 2000  # lines; past this, difflib can take minutes


def byte_order_mark(data: bytes) -> tuple[bytes, str]:
    """The mark that `data` starts with, if any, and its encoding."""
    return next(((mark, name) for mark, name in _MARKS.items() if data.startswith(mark)), (b"", "utf-8"))


def is_binary(start: bytes) -> bool:
    """For the start of a file that has no UTF-16 or UTF-32 mark."""
    return b"\0" in start or len(start) - len(start.translate(None, _CONTROLS)) > max(len(start) // 10, 2)


def encoding_of(data: bytes) -> str:
    """For bytes with no mark. A few stray ones don't make a UTF-8 file a legacy one."""
    text = data.decode(errors="surrogateescape")
    if not (strays := _STRAY.findall(text)):
        return "utf-8"
    letters = len(text) - len(text.encode("ascii", "ignore")) - len(strays)
    if len(strays) == 1 and not letters:  # all that can tell is whether it would be a letter of a word
        return LEGACY if re.search(rb"(?i)[a-z][\xc0-\xfe]|[\xc0-\xfe][a-z]", data) else "utf-8"
    return LEGACY if data.decode(errors="replace").count("\ufffd") > letters else "utf-8"


def readable(data: bytes, encoding: str) -> str:
    return _STRAY.sub("\ufffd", data.decode(encoding, "surrogateescape"))


@dataclass(frozen=True)
class TextFile:
    exact: str = ""  # lines end in "\n", and a stray byte is a lone surrogate
    encoding: str = "utf-8"
    mark: bytes = b""
    endings: tuple[str, ...] = ()  # each line's own

    @classmethod
    def decode(cls, data: bytes) -> Self:
        mark, encoding = byte_order_mark(data)
        body = data[len(mark) :]
        if encoding == "utf-8" and (b"\0" in body or is_binary(body[:8192])):
            raise Problem("hosts.binary")
        encoding = encoding if mark else encoding_of(body)
        try:
            text = body.decode(encoding, _errors(encoding))
        except UnicodeDecodeError:
            raise Problem("hosts.binary") from None
        ending = r"\r?\n" if "\n" in text else r"\r"  # beside real line ends, a lone CR is content
        return cls(re.sub(ending, "\n", text), encoding, mark, tuple(re.findall(ending, text)))

    @cached_property
    def text(self) -> str:
        """Fit to show and to store: a stray byte is U+FFFD."""
        return _STRAY.sub("\ufffd", self.exact)

    @property
    def line_ends(self) -> str:
        return "+".join(name.upper() for name, ending in _ENDINGS.items() if ending in self.endings)

    def encode(self, new_text: str, eol: str | None = None) -> bytes:
        """Untouched lines keep their own endings and new ones get the file's usual one, unless `eol` names one."""
        new_text = new_text.removeprefix("\ufeff") if self.mark and self.text[:1] != "\ufeff" else new_text
        old, new = self.exact.split("\n"), _STRAY.sub("\ufffd", new_text).split("\n")
        kept = {}
        if len(set(self.endings)) > 1 or "\r" in new_text or self.exact != self.text:
            kept = {after: before for before, after in same_lines(self.text.split("\n"), new)}
        changed = [old[number] for number in sorted({*range(len(old))} - {*kept.values()})]
        usual = statistics.mode(self.endings or "\n")
        parts: list[str] = []
        for number, line in enumerate(new):
            before = kept.get(number, len(old))
            ending = _ENDINGS[eol] if eol else self.endings[before] if before < len(self.endings) else usual
            ending *= number < len(new) - 1
            line = old[before] if number in kept else _with_strays(line, changed)
            parts += line.rstrip("\r") if eol or ("\r" in ending and number not in kept) else line, ending
        try:
            return self.mark + "".join(parts).encode(self.encoding, _errors(self.encoding))
        except UnicodeEncodeError as error:
            character = error.object[error.start].encode(errors="backslashreplace").decode()
            encoding = "8-bit" if self.encoding == LEGACY else self.encoding.upper()
            raise Problem("hosts.unencodable", encoding=encoding, character=character) from None


def _errors(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "strict"


def _with_strays(line: str, changed: list[str]) -> str:
    """A changed line, with the stray bytes of the old line that is most like it."""
    if "\ufffd" in line:
        for source in difflib.get_close_matches(line, list(filter(_STRAY.search, changed)), n=1, cutoff=0):
            same = {after: source[before] for before, after in same_lines(_STRAY.sub("\ufffd", source), line)}
            return "".join(same.get(index, character) for index, character in enumerate(line))
    return line


def same_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The positions, in order, of lines that both have."""
    shorter = min(len(old), len(new))
    start = next((index for index in range(shorter) if old[index] != new[index]), shorter)
    end = next((index for index in range(shorter - start) if old[-1 - index] != new[-1 - index]), shorter - start)
    yield from ((index, index) for index in range(start))
    before, after = old[start : len(old) - end], new[start : len(new) - end]
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=len(before) > _MOST_COMPARED)
    for first, second, count in matcher.get_matching_blocks():
        yield from ((start + first + index, start + second + index) for index in range(count))
    yield from ((len(old) - index, len(new) - index) for index in range(end, 0, -1))


def replace_once(text: str, old: str, new: str) -> str:
    if not old:
        raise Problem("hosts.old_empty")
    if "\r\n" not in text:
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    places = [text.find(old)]
    if places[0] < 0:
        raise Problem("hosts.old_absent")
    while len(places) < 5 and (place := text.find(old, places[-1] + 1)) >= 0:  # overlapping ones count
        places.append(place)
    if len(places) > 1:
        numbers = dict.fromkeys(str(text.count("\n", 0, place) + 1) for place in places)
        raise Problem("hosts.old_repeated", lines=", ".join(numbers))
    return text[: places[0]] + new + text[places[0] + len(old) :]
