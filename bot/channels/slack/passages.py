"""Text as the three things that Slack's rich text can show (prose, quotations and code), in parts that Slack takes.

A long text is cut after it has been parsed, and each part is written as Markdown again. So no cut can turn code into
prose or prose into markup.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from bot.channels.pages import Limits, paginate
from bot.channels.spans import Look, Span, joined, render, text_of
from bot.domain.chat import Outbound
from bot.domain.markdown import code, fence

LOOK = Look(indent="    ", table_columns=42, links=True)
ROOM = 2900  # UTF-16 units; even as one plain section, which holds 3000, a part fits
SPAN_COST = 10  # markup counts towards Slack's limit on a message's blocks
HIGHLIGHTED = ("diff", "bash", "json", "yaml", "python", "sql")

_MARKS = {"strike": "~~", "bold": "**", "italic": "*"}
_SPECIAL = re.compile(r"(?P<mark>[\\`*_\[\]<>~|&#+=!-]|(?<=\d)[.)])|[^\S \n]|(?<!\S)\s|\s(?!\S)")


@dataclass(frozen=True)
class Passage:
    kind: str  # "prose", "quote" or "code"
    spans: list[Span]
    language: str = ""

    @property
    def text(self) -> str:
        return text_of(self.spans)


def read(markdown: str) -> list[Passage]:
    return list(_passages(render(markdown, LOOK)))


def plain(passages: Iterable[Passage]) -> str:
    return "\n".join(passage.text for passage in passages)


def split(message: Outbound, room: int = ROOM) -> list[Outbound]:
    bare = replace(message, text="", buttons=(), file=None)
    parts = [replace(bare, text=text) for text in _texts(message.text, room)]
    files = [replace(bare, file=message.file)] if message.file else []
    if not message.buttons:
        return parts + files
    last = parts.pop() if parts else bare
    return [*files, *parts, replace(last, buttons=message.buttons)]


def _texts(markdown: str, room: int) -> list[str]:
    pages = paginate(spans := render(markdown, LOOK), Limits(room, SPAN_COST))
    return [markdown] if pages == [spans] else ["\n\n".join(map(_write, _passages(page))) for page in pages]


def _passages(spans: Iterable[Span]) -> Iterator[Passage]:
    for kind, group in groupby(spans, lambda span: span.code_block or ("quote" if "quote" in span.styles else "prose")):
        if kind.startswith("pre"):
            language = kind.partition(" ")[2].lower()
            yield Passage("code", [Span(text_of(group))], language if language in HIGHLIGHTED else "")
            continue
        inner = _keeping({*_MARKS, "code"}, group)
        # Slack itself starts each passage on a line of its own.
        inner[0] = inner[0]._replace(text=inner[0].text.lstrip("\n"))
        inner[-1] = inner[-1]._replace(text=inner[-1].text.rstrip("\n"))
        if text_of(inner):
            yield Passage(kind, joined(inner))


def _keeping(styles: set[str], spans: Iterable[Span]) -> list[Span]:
    return joined(span._replace(styles=tuple(sorted(styles & {*span.styles}))) for span in spans)


def _write(passage: Passage) -> str:
    if passage.kind == "code":
        return fence(passage.text + "\n", passage.language)
    # Markdown can't spell every run of emphasis. Where it can't, the look gives way and the words stay.
    for kept in ({*_MARKS, "code"}, {"code"}, set()):
        spans = _keeping(kept, passage.spans)
        written = "".join(map(_write_span, spans))
        if passage.kind == "quote":
            written = "> " + written.replace("\n", "\n> ")
        if read(written) == [replace(passage, spans=spans)]:
            break
    return written


def _write_span(span: Span) -> str:
    text = code(span.text) if "code" in span.styles else _SPECIAL.sub(_literal, span.text)
    marks = "".join(mark for style, mark in _MARKS.items() if style in span.styles)
    text = f"{marks}{text}{marks[::-1]}"
    return f"[{text}](<{span.url.replace('&', '&amp;')}>)" if span.url else text


def _literal(found: re.Match[str]) -> str:
    return f"\\{found[0]}" if found["mark"] else f"&#{ord(found[0])};"
