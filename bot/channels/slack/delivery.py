"""Posting, editing and uploading, with a way round each refusal that has one."""

import contextlib
import logging
from dataclasses import replace

from bot.channels.slack import blocks
from bot.channels.slack.api import Api, Refused
from bot.channels.slack.passages import ROOM, split
from bot.domain.chat import File, Outbound
from bot.domain.markdown import code, fence

log = logging.getLogger(__name__)

SMALLEST_ROOM = 300
TOO_LONG = ("msg_blocks_too_long", "msg_too_long")
GONE = ("message_not_found", "cant_update_message", "edit_window_closed")
NO_UPLOADS = ("missing_scope", "file_uploads_disabled", "file_uploads_except_images_disabled", "storage_limit_reached")


class Delivery:
    """A reference is a message's ts, or a file's id. If a part had to be cut smaller, it is the last piece's ts,
    followed by `/room` for each cut."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._pieces_sent: dict[tuple[Outbound, int], int] = {}

    async def send(self, part: Outbound, room: int = ROOM) -> str:
        if part.file:
            return await self._upload(part, part.file)
        if (part, room // 2) not in self._pieces_sent:
            try:
                return await self._show(part)
            except Refused as refusal:
                if refusal.code not in TOO_LONG or room // 2 < SMALLEST_ROOM:
                    raise
        return await self._send_pieces(part, room // 2)

    async def edit(self, ref: str, part: Outbound) -> str:
        ts = ref.partition("/")[0]
        if not _is_message(ref):
            return await self.send(part)
        if not part.file:
            try:
                return await self._show(part, ts)
            except Refused as refusal:
                if refusal.code not in GONE + TOO_LONG:
                    raise
        with contextlib.suppress(Refused):
            await self._api.call(self._api.web.chat_delete, channel=part.address.chat, ts=ts)
        return await self.send(part)

    async def remove_buttons(self, ref: str, part: Outbound) -> None:
        if not _is_message(ref):
            return
        ts, *rooms = ref.split("/")
        for room in reversed(rooms):
            part = split(part, int(room))[-1]
        try:
            await self._show(replace(part, buttons=()), ts)
        except Refused as refusal:
            if refusal.code not in GONE:
                raise

    async def _show(self, part: Outbound, ts: str = "") -> str:
        try:
            return await self._write(part, ts, blocks.message(part))
        except Refused as refusal:
            if refusal.code != "invalid_blocks":
                raise
        log.warning("Slack refused a message's formatting, so it goes as plain text.")
        return await self._write(part, ts, blocks.message(part, styled=False))

    async def _write(self, part: Outbound, ts: str, content: blocks.Json) -> str:
        api, address = self._api, part.address
        if ts:
            await api.call(api.web.chat_update, channel=address.chat, ts=ts, **content)
            return ts
        content |= blocks.AS_WRITTEN
        answer = await api.call(
            api.web.chat_postMessage, channel=address.chat, thread_ts=address.thread or None, **content
        )
        return str(answer.get("ts", ""))

    async def _send_pieces(self, part: Outbound, room: int) -> str:
        """The outbox retries the part as a whole, so remember which pieces are out."""
        ref, pieces = "", split(part, room)
        for number in range(self._pieces_sent.setdefault((part, room), 0), len(pieces)):
            await self._api.pace.wait(part.address.chat)
            ref = await self.send(pieces[number], room)
            self._pieces_sent[part, room] = number + 1
        del self._pieces_sent[part, room]
        return f"{ref}/{room}"

    async def _upload(self, part: Outbound, file: File) -> str:
        try:
            answer = await self._api.call(
                self._api.web.files_upload_v2,
                channel=part.address.chat,
                thread_ts=part.address.thread or None,
                filename=file.name,
                content=file.text.encode(errors="replace") or b"\n",  # Slack takes no empty file
            )
        except Refused as refusal:
            if refusal.code not in NO_UPLOADS:
                raise
            log.warning("Slack takes no files (%s), so one goes as messages.", refusal)
            text = f"{code(file.name)}\n{fence(file.text)}"
            return await self._send_pieces(replace(part, text=text, file=None), ROOM)
        return str(answer.get("file", {}).get("id", ""))


def _is_message(ref: str) -> bool:
    return ref[:1].isdigit()
