"""The marks that give a plan file its structure, and how text is kept from being read as one of them."""

import re

from bot.plans.format.characters import visible

FENCE_MARK = re.compile(r"`{3,}|~{3,}")
HIDING_HTML = re.compile(
    r"<(?=!--|\?|!\[|(?:details|script|style|textarea|template|iframe|noscript|div|pre)(?:[\s>]|$))", re.IGNORECASE
)
SETTINGS_LINE = re.compile(r"`?((?:host|timeout)=[^`]*|undo=none)`?", re.IGNORECASE)

_OUTLINE_MARK = re.compile(r"^([ \t]*)(?=#|[-=]+[^\S\n]*$)", re.MULTILINE)
_ITEM_MARK = re.compile(r"^(?=[-*+•–](?:\s|$)|\$\s|`?(?:host|timeout|undo)=)|^\d+(?=[.)](?!\d))", re.MULTILINE | re.I)
_ESCAPED_MARK = re.compile(r"^([ \t]*\d*)\\(?=[-#=*+•–$.)]|`?(?:host|timeout|undo)=)", re.MULTILINE | re.IGNORECASE)
_ESCAPED_FENCE = re.compile(r"(?:\\`){3,}|(?:\\~){3,}")


def as_paragraphs(text: str) -> str:
    """Text that holds no heading, fence or hiding HTML. Its lists stay lists."""
    shown = HIDING_HTML.sub("&lt;", visible(text).strip())
    unfenced = FENCE_MARK.sub(lambda run: "".join(f"\\{mark}" for mark in run[0]), shown)
    return _OUTLINE_MARK.sub(r"\1\\", unfenced)


def as_item(text: str) -> str:
    """Text that also starts no other item, and sets nothing on its own."""
    lines = "\n".join(line.strip() for line in visible(text).split("\n"))
    return _ITEM_MARK.sub(r"\g<0>\\", as_paragraphs(lines))


def unescaped(text: str) -> str:
    fenced = _ESCAPED_FENCE.sub(lambda run: run[0].replace("\\", ""), _ESCAPED_MARK.sub(r"\1", text))
    return visible(fenced.replace("&lt;", "<")).strip()
