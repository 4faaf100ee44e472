"""Cutting styled text into messages, each within a platform's limits."""

import math
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from bot.channels.spans import Span, Styles, text_of
from bot.domain.markdown import utf16_length


class Limits(NamedTuple):
    units: int  # of UTF-16
    span_units: int = 0  # what a span's markup takes of those
    styles: float = math.inf  # how many may begin in one message


def paginate(spans: Sequence[Span], limits: Limits) -> list[list[Span]]:
    return list(_Text(spans, limits).pages())


def head(text: str, room: int) -> str:
    """As much of the start as fits in so many UTF-16 units."""
    return text.encode("utf-16-le", "surrogatepass")[: 2 * max(room, 0)].decode("utf-16-le", "ignore")


def shared_depth(one: Styles, other: Styles) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((depth for depth, (left, right) in pairs if left != right), min(len(one), len(other)))


class _Text:
    def __init__(self, spans: Sequence[Span], limits: Limits) -> None:
        self._spans, self._limits, self._text = spans, limits, text_of(spans)
        self._starts = [0, *accumulate(len(span.text) for span in spans)]

    def pages(self) -> Iterator[list[Span]]:
        start = 0
        while start < len(self._text):
            end = max(self._furthest(start), start + 1)
            end, following = (end, end) if end == len(self._text) else self._cut(start, end)
            if self._text[start:end].strip():
                yield list(self._between(start, end))
            start = following

    def _furthest(self, start: int) -> int:
        end, before = start, Styles()
        room, span_units, styles_left = self._limits
        for span in self._between(start, start + room + 1):
            styles_left -= len(span.styles) - shared_depth(before, span.styles)
            room -= span_units + len(span.url)
            fitting = head(span.text, room) if styles_left >= 0 else ""
            if fitting != span.text:
                # What can stay in one piece does: half a command is easy to misread.
                whole = span.code_block and end > start and self._fits_alone(self._spans[self._index(end)])
                return end if whole else end + len(fitting)
            end, room, before = end + len(fitting), room - utf16_length(fitting), span.styles
        return end

    def _fits_alone(self, span: Span) -> bool:
        return utf16_length(span.text) + self._limits.span_units <= self._limits.units

    def _cut(self, start: int, end: int) -> tuple[int, int]:
        """Where this page ends and the next begins: between paragraphs, else lines, else words, else letters."""
        middle = (start + end) // 2
        at = self._text.rfind("\n\n", middle, end + 2)
        if at > start and not any(span.code_block for span in self._between(at, at + 2)):
            return at, at + 2
        if (at := self._text.rfind("\n", start, end + 1)) > start:
            return at, at + 1
        if (at := self._text.rfind(" ", middle, end)) > start:
            return at + 1, at + 1
        at = next((at for at in range(end, middle, -1) if not _joined(self._text[at - 1], self._text[at])), end)
        return at, at

    def _index(self, position: int) -> int:
        return bisect_right(self._starts, position) - 1

    def _between(self, start: int, end: int) -> Iterator[Span]:
        for index in range(self._index(start), min(self._index(end - 1) + 1, len(self._spans))):
            text = self._text[max(start, self._starts[index]) : min(end, self._starts[index + 1])]
            yield self._spans[index]._replace(text=text)


def _joined(left: str, right: str) -> bool:
    """Whether the two are drawn as one: an accent, a skin tone, an emoji sequence."""
    return "\u200d" in (left, right) or unicodedata.category(right) in ("Mn", "Mc", "Me", "Sk")
