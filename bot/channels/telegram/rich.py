"""Rich messages as Markdown. Telegram's apps send a pasted list or table this way, with no `text` at all."""

from collections.abc import Iterator
from typing import Any

from bot.channels.telegram.driver import Json
from bot.channels.telegram.entities import mark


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
