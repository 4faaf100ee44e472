"""Reading a message's words out of Slack's markup, pasted tables and other apps' blocks."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from bot.channels.slack.api import Identity
from bot.channels.slack.payloads import Message
from bot.domain.markdown import fence

COMMAND = "/planbot"

_MARKUP = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_CODE_POINTS = re.compile(r"(?:(?!d[89a-f]|0+\b)[0-9a-f]{2,5}(?:-(?=.)|$))+")
_SOMEBODY = r"<(?:@|!subteam\^)[^<>]+>"


def mentions(markup: str, me: Identity) -> bool:
    return bool(re.search(rf"{_mention(me)}|^\s*{_typed_name(me)}", markup))


def addresses_somebody(markup: str) -> bool:
    return bool(re.search(rf"^\s*{_SOMEBODY}|{_SOMEBODY}[\s?!.]*$", markup))


def words(markup: str, me: Identity) -> tuple[str, bool]:
    """The text without the bot's name at either end, and whether it began with that name."""
    rest, began = re.subn(rf"^\s*(?:{_mention(me)}|{_typed_name(me)})[\s,:]*", "", markup)
    rest = re.sub(rf"{_mention(me)}\s*$", "", rest)
    return command(unescape(re.sub(_mention(me), lambda _: f"@{me.name}", rest)).strip()), bool(began)


def with_emoji(message: Message) -> str:
    """The text spells 👍 as `:+1:`. Only the blocks give the character, and tell it from the same letters in code."""
    text, leaves = message.text or "", list(_leaves(message.blocks))
    for name in set(map(_emoji_name, leaves)) - {""}:
        text = _restore_emoji(text, name, leaves)
    return text


def _restore_emoji(text: str, name: str, leaves: Sequence[dict[str, Any]]) -> str:
    spelling, meant = re.compile(rf":{re.escape(name)}:(?::skin-tone-\d:)*"), []
    for leaf in leaves:
        if _emoji_name(leaf) == name:
            meant.append(_words(leaf))
        else:
            meant += spelling.findall(f"{leaf.get('url', '')} {leaf.get('text', '')}")
    in_order = iter(meant)
    return spelling.sub(lambda found: next(in_order, found[0]), text)


def _emoji_name(leaf: dict[str, Any]) -> str:
    """Empty for other leaves, and for a workspace's own emoji, which have no character."""
    is_standard = leaf.get("type") == "emoji" and _CODE_POINTS.fullmatch(leaf.get("unicode") or "")
    return str(leaf.get("name", "")).partition("::")[0] if is_standard else ""


def _leaves(nodes: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for node in nodes:
        yield from _leaves(node["elements"]) if "elements" in node else [node]


def command(text: str) -> str:
    """`/planbot name arguments` as `/name arguments`. Any other text stays as it is."""
    found = re.fullmatch(rf"{COMMAND}(?:\s+/?(.*))?", text, re.DOTALL | re.IGNORECASE)
    return f"/{found[1] or 'help'}" if found else text


def unescape(markup: str) -> str:
    # Slack escapes these three only, so any other entity is the person's own text.
    return _MARKUP.sub(_as_typed, markup).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _as_typed(found: re.Match[str]) -> str:
    target, label = found[1], found[2]
    if target[0] in "@#":
        return target[0] + (label or target[1:])
    if target[0] == "!":
        return label or f"@{target[1:]}"
    if not label:
        return target
    made_by_slack = target in (label, f"http://{label}", f"https://{label}") or target.startswith(("mailto:", "tel:"))
    return label if made_by_slack else f"{label} ({target})"


def _mention(me: Identity) -> str:
    return rf"<@{re.escape(me.user)}(?:\|[^<>]*)?>"


def _typed_name(me: Identity) -> str:
    """A command pasted from the bot's own help holds the name as plain text."""
    return rf"@(?i:{re.escape(me.name)}|planbot)(?=[\s,:]|$)"


_PARTS = ("title", "text", "fields", "value", "elements", "rows")


def tables(message: Message) -> list[str]:
    """Slack's apps turn pasted tab-separated lines into a table, so they are turned back."""
    blocks = [*message.blocks, *(block for each in message.attachments for block in each.blocks)]
    return [fence(_words(block)) for block in blocks if block.get("type") == "table"]


def whole(message: Message) -> str:
    """Everything that a reader sees. Beside blocks, `text` is only the notification."""
    lines = [_words(list(message.blocks)) or unescape(message.text or "")]
    for each in message.attachments:
        said = unescape("\n".join(filter(None, (each.pretext, each.title, each.text))))
        lines.append("\n".join(filter(None, (said, _words([*each.fields, *each.blocks])))))
    return "\n".join(filter(None, lines))


def _words(node: Any) -> str:
    if isinstance(node, list):
        return "\n".join(filter(None, map(_words, node)))
    if not isinstance(node, dict):
        return node if isinstance(node, str) else ""
    match node.get("type"):
        case "actions":
            return ""
        case "table":
            return "\n".join("\t".join(map(_words, row)) for row in node.get("rows") or ())
        case "rich_text_section" | "rich_text_preformatted" | "rich_text_quote":
            return "".join(map(_words, node.get("elements") or ()))
        case "emoji" if _emoji_name(node):
            return "".join(chr(int(point, 16)) for point in node["unicode"].split("-"))
        case "emoji":
            return f":{node.get('name')}:"
        case "mrkdwn":
            return unescape(_words(node.get("text")))
    return _words([node.get(part) for part in _PARTS]) or _words(node.get("url"))
