"""Block Kit for messages, the dialog and the Home tab.

Text goes out as `rich_text`, in which Slack parses nothing: code arrives as written, and a mention needs an element
that is never built here. The `markdown` block would leave both to a parser that we can't test.
"""

import html
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from bot.bus.channel import Overview
from bot.channels.pages import head
from bot.channels.slack.passages import Passage, plain, read
from bot.channels.spans import Span
from bot.domain.chat import Button, Kind, Outbound
from bot.domain.markdown import utf16_length
from bot.i18n.texts import Texts

Json = dict[str, Any]

TAP, ASK, DIALOG, ANSWER = "tap", "ask", "dialog", "answer"
TOP_LEVEL = "top-level"  # the block id that marks a message of a chat's own conversation
AS_WRITTEN = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}  # for every new message
BUTTONS_IN_A_BLOCK = 25
FALLBACK_BYTES = 3900
HOME_ENTRIES = 20

_RUNS = {"prose": "rich_text_section", "quote": "rich_text_quote", "code": "rich_text_preformatted"}
_URL = re.compile(r"(https?://[^\s<>\"]{0,500}[\w/])(?=[^\w/]*(?:\s|$))")


def message(part: Outbound, *, styled: bool = True) -> Json:
    """The arguments that `chat.postMessage` and `chat.update` share."""
    passages = read(part.text)
    words = plain(passages)
    blocks: list[Json] = []
    if words and part.kind is Kind.STATUS:
        blocks.append({"type": "context", "elements": [_label(words, 3000)]})
    elif words:
        blocks.append(_rich(passages) if styled else {"type": "section", "text": _label(words, 3000)})
    buttons = [_button(number, button) for number, button in enumerate(part.buttons)]
    for start in range(0, len(buttons), BUTTONS_IN_A_BLOCK):
        blocks.append({"type": "actions", "elements": buttons[start : start + BUTTONS_IN_A_BLOCK]})
    if blocks and not (part.address.thread or part.opens_thread):
        blocks[0]["block_id"] = TOP_LEVEL
    return _content(blocks, words or " · ".join(button.label for button in part.buttons) or "…")


def opening(markdown: str) -> Json:
    """A message whose thread is a conversation of its own."""
    passages = read(markdown)
    return _content([_rich(passages)], plain(passages))


def dialog(title: str, question: str, state: str) -> Json:
    field = {"type": "plain_text_input", "action_id": ANSWER, "multiline": True, "focus_on_load": True}
    return {
        "type": "modal",
        "callback_id": DIALOG,
        "private_metadata": state,
        "title": _label(title, 24),
        "submit": _label(title, 24),
        "blocks": [{"type": "input", "block_id": ANSWER, "label": _label(question, 2000), "element": field}],
    }


def home(overview: Overview) -> Json:
    texts = Texts(overview.language, "slack")
    blocks = [_rich(read(texts("slack.home_hint")))]
    for title, entries, nothing in (
        (texts.plain("slack.waiting_plans"), overview.waiting_plans, texts("slack.no_plans")),
        (texts.plain("slack.recent_runs"), overview.recent_runs, texts("slack.no_runs")),
    ):
        lines = list(entries[:HOME_ENTRIES]) or [nothing]
        if len(entries) > HOME_ENTRIES:
            lines.append(texts("slack.more", number=len(entries) - HOME_ENTRIES))
        blocks.append({"type": "header", "text": _label(title, 150)})
        blocks += [_rich(passages) for line in lines if (passages := read(line[:1000]))]
    return {"type": "home", "blocks": blocks}


def closed_home(texts: Texts, user: str) -> Json:
    return {"type": "home", "blocks": [_rich(read(texts("slack.not_admitted", id=user)))]}


def escape(text: str) -> str:
    return html.escape(text, quote=False)


def _content(blocks: list[Json], notification: str) -> Json:
    text = escape(notification).encode(errors="replace")[:FALLBACK_BYTES].decode(errors="ignore")
    return {"text": text, "blocks": blocks, "parse": "none", "link_names": False}


def _rich(passages: Sequence[Passage]) -> Json:
    runs = [
        {"type": _RUNS[each.kind], "elements": [leaf for span in each.spans for leaf in _leaves(span, each.kind)]}
        | ({"language": each.language} if each.language else {})
        for each in passages
    ]
    return {"type": "rich_text", "elements": runs}


def _leaves(span: Span, kind: str) -> Iterator[Json]:
    style = {"style": dict.fromkeys(span.styles, True)} if span.styles else {}
    if span.url:
        yield {"type": "link", "url": span.url, "text": span.text, **style}
        return
    pieces = [span.text] if kind == "code" or "code" in span.styles else _URL.split(span.text)
    for number, text in enumerate(pieces):
        if text:
            yield {"type": "link", "url": text, **style} if number % 2 else {"type": "text", "text": text, **style}


def _button(number: int, button: Button) -> Json:
    element = {"type": "button", "text": _label(button.label, 75), "action_id": f"{TAP}:{number}", "value": button.data}
    if button.dialog:
        # The question travels with the button, so that the dialog still opens after a restart.
        value = json.dumps([button.data, button.dialog[:250]], ensure_ascii=False)
        element |= {"action_id": f"{ASK}:{number}", "value": value}
    return element | ({"style": button.style} if button.style in ("primary", "danger") else {})


def _label(text: str, room: int) -> Json:
    fitted = text if utf16_length(text) <= room else head(text, room - 1) + "…"
    return {"type": "plain_text", "text": fitted or "…", "emoji": False}
