"""Putting untrusted text into Markdown so that it stays text."""

import re

_INLINE = re.compile(r"[\\`*\[\]<>~|&]|(?<![^\W_])_|_(?![^\W_])")
_LINE_START = re.compile(r"^([ \t]*)(?:([#+=-])|(\d+)([.)])(?=\s|$))", re.MULTILINE)


class Markdown(str):
    """Text that is already Markdown, and is not escaped again."""

    __slots__ = ()


def escape(text: str) -> Markdown:
    if isinstance(text, Markdown):
        return text
    inline = _INLINE.sub(lambda found: "\\" + found[0], text)
    return Markdown(_LINE_START.sub(lambda found: f"{found[1]}{found[3] or ''}\\{found[2] or found[4]}", inline))


def code(text: str) -> Markdown:
    line = " ".join(text.splitlines()) or " "
    ticks = "`" * (_longest_backticks(line) + 1)
    pad = " " if line.strip() and (line[0] in "` " or line[-1] in "` ") else ""
    return Markdown(f"{ticks}{pad}{line}{pad}{ticks}")


def fence(text: str, language: str = "") -> Markdown:
    ticks = "`" * max(3, _longest_backticks(text) + 1)
    body = text.removesuffix("\n")
    return Markdown(f"{ticks}{language}\n{body}\n{ticks}")


def paragraphs(*parts: str) -> Markdown:
    return Markdown("\n\n".join(filter(None, parts)))


def utf16_length(text: str) -> int:
    """How chat platforms measure a message."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
