"""Cutting Markdown into pages of Telegram's HTML, and sending and editing them. A reference is `chat:message`."""

import html
import logging
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from bot.bus.channel import RetryLater, Undeliverable
from bot.channels.pages import Limits, paginate, shared_depth
from bot.channels.spans import Look, Span, Styles, encodable, render
from bot.channels.telegram.api import TRANSFER_SECONDS
from bot.channels.telegram.driver import ApiError, Json, Upload
from bot.channels.telegram.pace import Chats, destination
from bot.domain.chat import Button, File, Kind, Outbound

log = logging.getLogger(__name__)

MOST_FILE_CHARACTERS = 12_000_000  # under 50 MB, whatever they are
LOOK = Look(indent="   ", table_columns=34, links=False)
LIMITS = Limits(units=4096, styles=90)  # Telegram keeps 100 entities, and adds its own for links and commands

_TAGS = {"quote": "blockquote", "bold": "b", "italic": "i", "strike": "s", "code": "code", "pre": "pre"}


def split(message: Outbound) -> list[Outbound]:
    bare = replace(message, text="", buttons=(), file=None)
    parts = [replace(bare, file=file) for file in _volumes(message.file)]
    parts += [replace(bare, text=page) for page in pages(message.text)]
    if message.buttons:
        last = parts.pop() if parts and parts[-1].text else replace(bare, text="…")
        parts.append(replace(last, buttons=message.buttons))
    ringing = next((at for at, part in enumerate(parts) if part.text), 0)  # once, with the message's first line
    return [part if at == ringing else replace(part, kind=Kind.STATUS) for at, part in enumerate(parts)]


class Delivery:
    def __init__(self, chats: Chats, moved: Callable[[str, str], Awaitable[None]]) -> None:
        self._chats, self._moved = chats, moved

    async def send(self, part: Outbound) -> str:
        with _for_the_outbox():
            try:
                return await self._send(part)
            except ApiError as error:
                if not error.moved_to:
                    raise
                await self._moved(part.address.chat, error.moved_to)
                return await self._send(replace(part, address=replace(part.address, chat=error.moved_to)))

    async def edit(self, ref: str, part: Outbound) -> str:
        if not part.file:
            with _for_the_outbox():
                try:
                    await self._write("editMessageText", _message(ref), part)
                    return ref
                except ApiError as error:
                    if error.status != 400:
                        raise
                    if error.says("not modified"):
                        return ref
        await self.remove_buttons(ref)
        return await self.send(part)

    async def remove_buttons(self, ref: str) -> None:
        params = _message(ref) | {"reply_markup": _keyboard(())}
        with _for_the_outbox():
            try:
                await self._chats.call(str(params["chat_id"]), "editMessageReplyMarkup", params)
            except ApiError as error:
                if error.status != 400:  # the buttons, or the message, are gone already
                    raise

    async def _send(self, part: Outbound) -> str:
        params = destination(part.address)
        if part.kind is Kind.STATUS or part.quiet:
            params["disable_notification"] = True
        if part.file:
            params["document"] = _upload(part.file)
            sent = await self._chats.call(part.address.chat, "sendDocument", params, TRANSFER_SECONDS)
        else:
            sent = await self._write("sendMessage", params, part)
        if not isinstance(sent, dict) or "message_id" not in sent:
            raise RetryLater("the answer names no message")
        return f"{part.address.chat}:{sent['message_id']}"

    async def _write(self, method: str, target: Json, part: Outbound) -> object:
        chat = str(target["chat_id"])
        params = target | {"link_preview_options": {"is_disabled": True}}
        if part.buttons:
            params["reply_markup"] = _keyboard(part.buttons)
        try:
            return await self._chats.call(chat, method, params | {"text": part.text, "parse_mode": "HTML"})
        except ApiError as error:
            if not (error.status == 400 and error.says("entit", "too long")):
                raise
            log.warning("Telegram refused the formatting, so the text goes plain: %s", error)
        return await self._chats.call(chat, method, params | {"text": plain(part.text)})


@contextmanager
def _for_the_outbox() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status in (400, 403):
            raise Undeliverable(str(error)) from None
        # A revoked token is among these: the message waits until the owner has mended it.
        raise RetryLater(str(error), error.retry_after or None) from None


def _message(ref: str) -> Json:
    chat, message = ref.split(":")
    return {"chat_id": int(chat), "message_id": int(message)}


def _keyboard(buttons: Sequence[Button]) -> Json:
    keys = [{"text": encodable(button.label).strip() or "…", "callback_data": button.data} for button in buttons]
    return {"inline_keyboard": [keys[first : first + 2] for first in range(0, len(keys), 2)]}


def _volumes(file: File | None) -> list[File]:
    if file is None or len(file.text) <= MOST_FILE_CHARACTERS:
        return [file] if file else []
    starts = enumerate(range(0, len(file.text), MOST_FILE_CHARACTERS), 1)
    return [File(f"{number}-{file.name}", file.text[start : start + MOST_FILE_CHARACTERS]) for number, start in starts]


def _upload(file: File) -> Upload:
    name = re.sub(r'[\0-\x1f\x7f"/\\]', "_", encodable(file.name)) or "file.txt"
    return Upload(name, encodable(file.text).encode() or b"\n")  # Telegram refuses an empty file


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
