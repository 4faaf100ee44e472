"""Markdown as messages of Telegram's HTML."""

import html
import re
from collections.abc import Sequence

from bot.channels.pages import Limits, paginate, shared_depth
from bot.channels.spans import Look, Span, Styles, render

LOOK = Look(indent="   ", table_columns=34, links=False)
LIMITS = Limits(units=4096, styles=90)  # Telegram keeps 100 entities, and adds its own for links and commands

_TAGS = {"quote": "blockquote", "bold": "b", "italic": "i", "strike": "s", "code": "code", "pre": "pre"}


def pages(markdown: str) -> list[str]:
    return [_html(page) for page in paginate(render(markdown, LOOK), LIMITS)]


def plain(page: str) -> str:
    return html.unescape(re.sub("<[^>]*>", "", page))


def _html(spans: Sequence[Span]) -> str:
    pieces, before = [], Styles()
    for text, styles, _ in (*spans, Span("")):
        kept = shared_depth(before, styles)
        pieces += [_tags(style)[1] for style in reversed(before[kept:])]
        pieces += [_tags(style)[0] for style in styles[kept:]]
        pieces.append(html.escape(text, quote=False))
        before = styles
    return "".join(pieces)


def _tags(style: str) -> tuple[str, str]:
    if language := style.partition(" ")[2]:
        return f'<pre><code class="language-{language}">', "</code></pre>"
    return f"<{_TAGS[style]}>", f"</{_TAGS[style]}>"
