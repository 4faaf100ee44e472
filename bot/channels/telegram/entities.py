"""Telegram's styled and rich messages as Markdown, so that quoted words don't look typed."""

from collections.abc import Iterator, Sequence
from typing import Any

from bot.channels.telegram.driver import Json
from bot.domain.markdown import code, fence

_OUTERMOST_FIRST = ("blockquote", "expandable_blockquote", "pre", "code", "strikethrough", "text_link")


def marked_up(text: str, entities: Sequence[Json]) -> str:
    kept = [entity for entity in entities if entity.get("type") in _OUTERMOST_FIRST]
    kept.sort(key=lambda entity: (entity["offset"], -entity["length"], _OUTERMOST_FIRST.index(entity["type"])))
    units = text.encode("utf-16-le", "surrogatepass")
    return _span(units, 0, len(units) // 2, kept).replace("\0", "\ufffd")


def _span(units: bytes, start: int, end: int, entities: list[Json]) -> str:
    """Uses up the entities that begin before `end`."""

    def between(first: int, last: int) -> str:
        return units[2 * first : 2 * last].decode("utf-16-le", "replace")

    result = ""
    while entities and entities[0]["offset"] < end:
        entity = entities.pop(0)
        first = max(start, entity["offset"])
        last = max(first, min(end, entity["offset"] + entity["length"]))
        result += between(start, first)
        inner = _span(units, first, last, entities)
        if entity["type"] in ("blockquote", "expandable_blockquote", "pre"):
            result += "\n" if result and not result.endswith("\n") else ""
            result += mark(entity, inner) + ("\n" if last < end and between(last, last + 1) != "\n" else "")
        else:
            result += mark(entity, inner)
        start = last
    return result + between(start, end)


def mark(part: Json, text: str) -> str:
    """`text` with the Markdown for an entity's type, or for that of a rich message's part."""
    match part.get("type"):
        case "pre":
            return fence(text, "".join(filter(str.isalnum, part.get("language", ""))))
        case "blockquote" | "expandable_blockquote" | "pullquote":
            return "\n".join(f"> {line}" for line in text.splitlines())
        case "code":
            return f"\n{fence(text)}\n" if "\n" in text else code(text)
        case "strikethrough":
            return f"~~{text}~~"
        case "url" if text == part["url"]:
            return text
        case "url" | "text_link":
            return f"[{text}]({part['url']})"
    return text


def as_markdown(parent: Json) -> str:
    return "\n".join(filter(None, map(_block, parent.get("blocks") or ())))


def all_blocks(parent: Json) -> Iterator[Json]:
    for block in (*(parent.get("blocks") or ()), *(parent.get("items") or ())):
        yield block
        yield from all_blocks(block)


def _block(block: Json) -> str:
    if block.get("type") == "pre":
        return mark(block, _inline(block["text"]))
    lines = [_inline(block.get(field)) for field in ("summary", "text", "expression")]
    lines += [as_markdown(block), *map(_item, block.get("items") or ())]
    lines += [f"| {' | '.join(map(_inline, row))} |" for row in block.get("cells") or ()]
    lines += [_inline(block.get(field)) for field in ("caption", "credit")]
    return mark(block, "\n".join(filter(None, lines)))


def _item(item: Json) -> str:
    box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
    return f"{item.get('label') or '-'} {box}" + as_markdown(item).replace("\n", "\n  ")


def _inline(text: Any) -> str:
    if isinstance(text, list):
        return "".join(map(_inline, text))
    if not isinstance(text, dict):
        return text or ""
    return mark(text, _inline(text.get("text") or text.get("alternative_text") or text.get("expression")))
