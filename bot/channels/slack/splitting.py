"""Cutting a message into parts that Slack takes.

The text is cut after it has been parsed, and each part is written as Markdown again. So no cut can turn code into
prose or prose into markup.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot.channels.slack.passages import Passage, Span, joined, read
from bot.domain.chat import Outbound
from bot.domain.markdown import code, fence

ROOM = 2900  # UTF-16 units; even as one plain section, which holds 3000, a part fits
SPAN_COST = 10  # markup counts towards Slack's limit on a message's blocks

_MARKS = {"strike": "~~", "bold": "**", "italic": "*"}
_SPECIAL = re.compile(r"(?P<mark>[\\`*_\[\]<>~|&#+=!-]|(?<=\d)[.)])|[^\S \n]|(?<!\S)\s|\s(?!\S)")


def split(message: Outbound, room: int = ROOM) -> list[Outbound]:
    bare = replace(message, text="", buttons=(), file=None)
    parts = [replace(bare, text=text) for text in _texts(message.text, room)]
    files = [replace(bare, file=message.file)] if message.file else []
    if not message.buttons:
        return parts + files
    last = parts.pop() if parts else bare
    return [*files, *parts, replace(last, buttons=message.buttons)]


def units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def head(text: str, room: int) -> str:
    """As much of the start as fits in so many UTF-16 units."""
    text = text[: max(room, 0)]
    while (excess := units(text) - max(room, 0)) > 0:
        text = text[: -((excess + 1) // 2)]
    return text


def _texts(markdown: str, room: int) -> list[str]:
    passages = read(markdown)
    if sum(map(_cost, passages)) <= room:
        return [markdown] if passages else []
    return ["\n\n".join(map(_write, page)) for page in _pages(passages, room)]


def _cost(passage: Passage) -> int:
    return sum(units(span.text) + len(span.url) + SPAN_COST for span in passage.spans)


def _pages(passages: Sequence[Passage], room: int) -> Iterator[list[Passage]]:
    page: list[Passage] = []
    left = room
    for passage in passages:
        # What can stay in one piece does: half a command is easy to misread.
        if page and _cost(passage) > left and (_cost(passage) <= room or left < room // 2):
            yield page
            page, left = [], room
        while True:
            # Look at no more spans than could fit, or a long text would take quadratic time.
            most = max(left, 0) // SPAN_COST + 2
            window, later = replace(passage, spans=passage.spans[:most]), passage.spans[most:]
            if (end := _fitting(window, left)) >= len(window.text):
                break
            first, rest = _cut(window, end)
            yield [*page, first]
            page, left, passage = [], room, replace(rest, spans=rest.spans + later)
        if passage.spans:
            page.append(passage)
            left -= _cost(passage)
    if page:
        yield page


def _fitting(passage: Passage, room: int) -> int:
    count = 0
    for span in passage.spans:
        room -= SPAN_COST + len(span.url)
        taken = head(span.text, room)
        count, room = count + len(taken), room - units(taken)
        if taken != span.text:
            break
    return max(count, 1)


def _cut(passage: Passage, end: int) -> tuple[Passage, Passage]:
    """Cut at the last line break, else after the last space. A line break at the cut is dropped."""
    text = passage.text
    resume = end
    if (line := text.rfind("\n", 1 if passage.kind == "code" else end // 2 + 1, end + 1)) > 0:
        end, resume = line, line + 1
    elif (space := text.rfind(" ", end // 2, end)) > 0:
        end = resume = space + 1
    return _slice(passage, 0, end), _slice(passage, resume, len(text))


def _slice(passage: Passage, start: int, end: int) -> Passage:
    spans, offset = [], 0
    for span in passage.spans:
        if text := span.text[max(start - offset, 0) : max(end - offset, 0)]:
            spans.append(span if text == span.text else replace(span, text=text))
        offset += len(span.text)
    return replace(passage, spans=tuple(spans))


def _write(passage: Passage) -> str:
    if passage.kind == "code":
        return fence(passage.text + "\n", passage.language)
    # Markdown can't spell every run of emphasis. Where it can't, the look gives way and the words stay.
    for kept in ({*_MARKS, "code"}, {"code"}, set()):
        spans = joined(replace(span, styles=span.styles & kept) for span in passage.spans)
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
