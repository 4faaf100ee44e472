"""Words that a message holds outside its `text`: pasted tables, and what other apps put in blocks."""

from typing import Any

from bot.channels.slack.markup import unescape
from bot.channels.slack.payloads import Message
from bot.domain.markdown import fence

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
        case "mrkdwn":
            return unescape(_words(node.get("text")))
    return _words([node.get(part) for part in _PARTS]) or _words(node.get("url"))
