"""Our messages as Matrix's. The text of a part is HTML, and its buttons are a numbered list to react to."""

import html
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from bot.channels.pages import Limits, head, paginate
from bot.channels.spans import Look, Span, encodable, render, text_of
from bot.domain.chat import Button, Kind, Outbound
from bot.domain.markdown import utf16_length

BUTTONS = "planbot.buttons"  # in a message's content: what each reaction to it stands for
VARIATION = "\ufe0f"  # some clients leave it out of an emoji

# An event holds 65,536 bytes. Encrypted, a unit takes up to 16: escaped in JSON, in both bodies, and in base64.
_UNITS = 3500
_LOOK = Look(indent="\u00a0" * 3, table_columns=60, links=False)
_TAGS = {"quote": "blockquote", "bold": "strong", "italic": "em", "strike": "del", "code": "code"}


def split(message: Outbound) -> list[Outbound]:
    legend = sum(utf16_length(line) + 40 for line in _legend(message.buttons))
    pages = paginate(render(message.text, _LOOK), Limits(max(_UNITS - legend, 500), span_units=5))
    bare = replace(message, text="", buttons=(), file=None)
    parts = [replace(bare, text=_html(page)) for page in pages] or [bare] * bool(message.buttons)
    if parts:
        parts[-1] = replace(parts[-1], buttons=message.buttons)
    if message.file:  # a card stays the last thing said
        parts.insert(len(parts) - bool(message.buttons), replace(bare, file=message.file))
    return parts


def reactions(buttons: Sequence[Button]) -> dict[str, str]:
    """Each button's data, by the reaction that stands for it."""
    return {_key(number): button.data for number, button in enumerate(buttons, 1)}


def text(part: Outbound) -> dict[str, Any]:
    legend = "<br>".join(html.escape(line, quote=False) for line in _legend(part.buttons))
    formatted = "<br><br>".join(filter(None, (part.text, legend)))
    return {
        "msgtype": "m.notice" if part.kind is Kind.STATUS or part.quiet else "m.text",
        "body": html.unescape(re.sub("<[^>]*>", "", formatted.replace("<br>", "\n"))),
        "format": "org.matrix.custom.html",
        "formatted_body": formatted,
        "m.mentions": {},  # or an "@room" in a host's output would ring everyone
        **({BUTTONS: reactions(part.buttons)} if part.buttons else {}),
    }


def replacement(event: str, part: Outbound) -> dict[str, Any]:
    new = text(part)
    relation = {"rel_type": "m.replace", "event_id": event}
    fallback = {"msgtype": "m.notice", "body": f"* {head(new['body'], 200)}", "m.mentions": {}}
    return fallback | {"m.new_content": new, "m.relates_to": relation}


def in_thread(thread: str) -> dict[str, Any]:
    fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": thread}}
    return {"m.relates_to": {"rel_type": "m.thread", "event_id": thread, **fallback}} if thread else {}


def _key(number: int) -> str:
    return f"{number}{VARIATION}\u20e3" if number < 10 else f"({number})"


def _legend(buttons: Sequence[Button]) -> list[str]:
    return [f"{_key(number)} {head(encodable(button.label), 100)}" for number, button in enumerate(buttons, 1)]


def _html(spans: Sequence[Span]) -> str:
    pieces = []
    for style, group in groupby(spans, lambda span: span.styles[0] if span.styles else ""):
        inner = [span._replace(styles=span.styles[1:]) for span in group]
        if not style:
            pieces.append(html.escape(text_of(inner), quote=False).replace("\n", "<br>"))
        elif style.startswith("pre"):
            language = f' class="language-{style[4:]}"' if style[4:] else ""
            pieces.append(f"<pre><code{language}>{html.escape(text_of(inner), quote=False)}</code></pre>")
        else:
            pieces.append(f"<{_TAGS[style]}>{_html(inner)}</{_TAGS[style]}>")
    return "".join(pieces)
