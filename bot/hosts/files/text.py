"""Editing a text file without disturbing its encoding or line endings."""

import codecs
import difflib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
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
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\v\f\r\x1b"))
_MOST_COMPARED = 2000  # lines; past this, difflib can take minutes


def byte_order_mark(data: bytes) -> tuple[bytes, str]:
    """The mark that `data` starts with, if any, and its encoding."""
    return next(((mark, name) for mark, name in _MARKS.items() if data.startswith(mark)), (b"", "utf-8"))


def is_binary(start: bytes) -> bool:
    """For the start of a file that has no UTF-16 or UTF-32 mark."""
    return b"\0" in start or len(start) - len(start.translate(None, _CONTROLS)) > max(len(start) // 10, 2)


def decode(data: bytes) -> tuple[str, str]:
    """Bytes without a mark as text, and the encoding that served."""
    try:
        return data.decode(), "utf-8"
    except UnicodeDecodeError:
        return data.decode(LEGACY), LEGACY


@dataclass(frozen=True)
class TextFile:
    text: str  # lines end in "\n"
    encoding: str = "utf-8"
    mark: bytes = b""
    endings: tuple[str, ...] = ()  # each line's own

    @classmethod
    def decode(cls, data: bytes) -> Self:
        mark, encoding = byte_order_mark(data)
        body = data[len(mark) :]
        if encoding == "utf-8":
            if b"\0" in body or is_binary(body[:8192]):
                raise Problem("hosts.binary")
            text, encoding = decode(body)
        else:
            try:
                text = body.decode(encoding)
            except UnicodeDecodeError:
                raise Problem("hosts.binary") from None
        ending = r"\r?\n" if "\n" in text else r"\r"  # beside real line ends, a lone CR is content
        return cls(re.sub(ending, "\n", text), encoding, mark, tuple(re.findall(ending, text)))

    def encode(self, new_text: str, eol: str | None = None) -> bytes:
        """Untouched lines keep their own endings and new ones get the file's usual one, unless `eol` names one."""
        old = self.text.split("\n")
        new = (new_text.removeprefix("\ufeff") if self.mark and self.text[:1] != "\ufeff" else new_text).split("\n")
        counts = Counter(self.endings)
        endings = [counts.most_common(1)[0][0] if counts else "\n"] * (len(new) - 1) + [""]
        kept = dict(same_lines(old, new)) if len(counts) > 1 or "\r" in new_text else {}
        for before, after in kept.items():
            if before < len(self.endings) and endings[after]:
                endings[after] = self.endings[before]
        untouched = set(kept.values())
        text = "".join(
            (line.removesuffix("\r") if "\r" in ending and number not in untouched else line) + ending
            for number, (line, ending) in enumerate(zip(new, endings, strict=True))
        )
        if eol:
            text = {"lf": "\n", "crlf": "\r\n"}[eol].join(line.rstrip("\r") for line in new)
        try:
            return self.mark + text.encode(self.encoding)
        except UnicodeEncodeError as error:
            character = text[error.start].encode(errors="backslashreplace").decode()
            encoding = "8-bit" if self.encoding == LEGACY else self.encoding.upper()
            raise Problem("hosts.unencodable", encoding=encoding, character=character) from None


def same_lines(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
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
