"""Cutting rendered text into messages of Telegram's HTML, each within its limits."""

import html
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from bot.channels.telegram.render import Run, Styles, render

MOST_UNITS = 4096  # of UTF-16
MOST_ENTITIES = 90  # Telegram keeps 100, and adds its own for links and commands

_SURROGATE = re.compile("[\ud800-\udfff]")


def pages(markdown: str) -> list[str]:
    return list(_Text(render(encodable(markdown))).pages())


def plain(page: str) -> str:
    return html.unescape(re.sub("<[^>]*>", "", page))


def encodable(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)


class _Text:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = [run for run in runs if run.text]
        self._starts = [0, *accumulate(len(run.text) for run in self._runs)]
        self._text = "".join(run.text for run in self._runs)

    def pages(self) -> Iterator[str]:
        start = 0
        while start < len(self._text):
            end = self._furthest(start)
            end, following = (end, end) if end == len(self._text) else self._cut(start, end)
            if self._text[start:end].strip():
                yield self._html(start, end)
            start = following

    def _furthest(self, start: int) -> int:
        fitting = self._text[start : start + MOST_UNITS].encode("utf-16-le")[: 2 * MOST_UNITS]
        end = start + len(fitting.decode("utf-16-le", "ignore"))
        entities, before = 0, Styles()
        for position, (_, styles) in self._between(start, end):
            entities += len(styles) - _shared(before, styles)
            if entities > MOST_ENTITIES:
                return position
            before = styles
        return end

    def _cut(self, start: int, end: int) -> tuple[int, int]:
        """Where this page ends and the next begins: between paragraphs, else lines, else words, else letters."""
        middle = (start + end) // 2
        if (at := self._text.rfind("\n\n", middle, end + 2)) > start and not self._is_code(at):
            return at, at + 2
        if (at := self._text.rfind("\n", start, end + 1)) > start:
            return at, at + 1
        if (at := self._text.rfind(" ", middle, end)) > start:
            return at + 1, at + 1
        at = next((at for at in range(end, middle, -1) if not _joined(self._text[at - 1], self._text[at])), end)
        return at, at

    def _is_code(self, position: int) -> bool:
        return any(style.startswith("pre") for style in self._runs[bisect_right(self._starts, position) - 1].styles)

    def _between(self, start: int, end: int) -> Iterator[tuple[int, Run]]:
        for index in range(bisect_right(self._starts, start) - 1, len(self._runs)):
            if (position := self._starts[index]) >= end:
                return
            text = self._text[max(start, position) : min(end, self._starts[index + 1])]
            yield position, Run(text, self._runs[index].styles)

    def _html(self, start: int, end: int) -> str:
        pieces, before = [], Styles()
        for _, (text, styles) in (*self._between(start, end), (end, Run(""))):
            kept = _shared(before, styles)
            pieces += [_tags(style)[1] for style in reversed(before[kept:])]
            pieces += [_tags(style)[0] for style in styles[kept:]]
            pieces.append(html.escape(text, quote=False))
            before = styles
        return "".join(pieces)


def _shared(one: Styles, other: Styles) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((depth for depth, (left, right) in pairs if left != right), min(len(one), len(other)))


def _tags(style: str) -> tuple[str, str]:
    tag, _, language = style.partition(" ")
    return (f'<pre><code class="language-{language}">', "</code></pre>") if language else (f"<{tag}>", f"</{tag}>")


def _joined(left: str, right: str) -> bool:
    """Whether the two are drawn as one: an accent, a skin tone, an emoji sequence."""
    return "\u200d" in (left, right) or unicodedata.category(right) in ("Mn", "Mc", "Me", "Sk")
