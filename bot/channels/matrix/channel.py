"""Matrix as a channel of the bus."""

import asyncio
import contextlib
import hashlib
import io
import json
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import nio
from nio.crypto.attachments import decrypt_attachment

from bot.bus.channel import Channel, Reception, RetryLater, Undeliverable
from bot.channels.matrix import content
from bot.channels.matrix.api import Api, Json, WrongToken
from bot.channels.matrix.intake import UNREADABLE
from bot.channels.matrix.listener import Listener
from bot.channels.matrix.memory import Memory
from bot.channels.matrix.settings import PLATFORM, MatrixConfig
from bot.channels.plugin import unreachable
from bot.channels.spans import encodable
from bot.domain.chat import Address, Attachment, File, Outbound
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH

log = logging.getLogger(__name__)

OPENING_SECONDS = 10
LONGEST_PAUSE_SECONDS = 30
TYPING_SECONDS = 20


class MatrixChannel(Channel):
    route = PLATFORM

    def __init__(self, config: MatrixConfig, folder: Path) -> None:
        self._api = Api(config)
        self._folder = folder / hashlib.sha256(config.user.encode()).hexdigest()[:16]
        self._closing = contextlib.AsyncExitStack()
        self._unconfirmed: dict[Address, tuple[Json, str]] = {}  # what was sent last, with its transaction's id
        self._own_rooms: set[str] = set()
        self._typing: dict[str, float] = {}  # by room: when that was last announced

    async def open(self) -> None:
        self._memory = self._closing.enter_context(contextlib.closing(Memory(self._folder)))
        self._closing.push_async_callback(self._api.close)
        self._listener = Listener(self._api, self._memory)
        try:
            async with asyncio.timeout(OPENING_SECONDS):
                await self._sign_in()
        except (RetryLater, Undeliverable, TimeoutError) as trouble:
            log.warning("Matrix can't be reached yet: %r", trouble)
        except Problem:
            await self.close()
            raise

    async def listen(self, reception: Reception) -> None:
        pause = 0.0
        while True:
            try:
                await self._sign_in()
                await self._listener.take_next(reception)
                pause = 0
            except Exception as trouble:
                await _report(trouble, reception)
                pause = min(pause * 2 or 0.25, LONGEST_PAUSE_SECONDS)
                await asyncio.sleep(max(pause, trouble.seconds or 0) if isinstance(trouble, RetryLater) else pause)

    async def close(self) -> None:
        await self._closing.aclose()

    def split(self, message: Outbound) -> Sequence[Outbound]:
        return content.split(message)

    async def send(self, part: Outbound) -> str:
        room, thread = part.address.chat, part.address.thread
        await self._wait_for_rooms()
        await _soon(lambda: room in self._api.client.rooms)
        body = await self._upload(room, part.file) if part.file else content.text(part)
        event = await self._send_once(part.address, body | content.in_thread(thread))
        # Each is there to be clicked. Whichever the server refuses, people can add themselves.
        with contextlib.suppress(RetryLater, Undeliverable):
            for key in content.reactions(part.buttons):
                relation = {"rel_type": "m.annotation", "event_id": event, "key": key}
                await self._api.send(room, "m.reaction", {"m.relates_to": relation})
        return json.dumps([event, [button.data for button in part.buttons]])

    async def edit(self, ref: str, part: Outbound) -> str:
        event, offered = json.loads(ref)
        # A reaction means what the message first offered, so other buttons need another message.
        if part.file or [button.data for button in part.buttons] not in ([], offered):
            return await self.send(part)
        await self._wait_for_rooms()
        if not (await self._api.fetch(part.address.chat, event)).get("content"):
            return await self.send(part)
        await self._send_once(part.address, content.replacement(event, part))
        return ref

    async def remove_buttons(self, ref: str, part: Outbound) -> None:
        """The list goes. The reactions stay, as the record of who chose what."""
        await self._wait_for_rooms()
        await self._send_once(part.address, content.replacement(json.loads(ref)[0], replace(part, buttons=())))

    async def working(self, address: Address, draft: str = "") -> None:
        if time.monotonic() - self._typing.get(address.chat, -TYPING_SECONDS) >= TYPING_SECONDS:
            self._typing[address.chat] = time.monotonic()
            await self._show_typing(address.chat, True)

    async def rest(self, address: Address) -> None:
        if self._typing.pop(address.chat, None):
            await self._show_typing(address.chat, False)

    async def private_chat(self, user: str) -> Address | None:
        client = self._api.client
        try:
            await self._wait_for_rooms()
            if not self._room_with(user):
                encrypted = [nio.EnableEncryptionBuilder().as_dict()]
                made = await self._api.call(client.room_create(is_direct=True, invite=[user], initial_state=encrypted))
                self._own_rooms.add(made.room_id)
        except (RetryLater, Undeliverable) as trouble:
            log.warning("Matrix opens no room with %s: %s", user, trouble)
            return None
        await _soon(lambda: self._room_with(user))
        return Address(PLATFORM, room) if (room := self._room_with(user)) else None

    async def download(self, attachment: Attachment) -> bytes:
        if attachment == UNREADABLE:
            raise Problem("matrix.unreadable")
        file = json.loads(attachment.ref)
        try:
            data = (await self._api.call(self._api.client.download(file["url"]))).body
            if "key" in file:
                data = decrypt_attachment(data, file["key"]["k"], file["hashes"]["sha256"], file["iv"])
        except (RetryLater, Undeliverable, nio.EncryptionError, LookupError, TypeError, ValueError) as error:
            raise Problem("matrix.download_failed", name=attachment.name, reason=str(error)) from None
        return bytes(data)

    async def _sign_in(self) -> None:
        if not self._api.client.olm:
            self._api.load_keys(await self._api.identify(), self._folder)
        await self._listener.begin()

    async def _wait_for_rooms(self) -> None:
        """Until the first sync, nothing says which of them are encrypted."""
        try:
            await asyncio.wait_for(self._listener.knows_rooms.wait(), OPENING_SECONDS)
        except TimeoutError:
            raise RetryLater("the homeserver has not listed the rooms yet") from None

    async def _send_once(self, address: Address, body: Json) -> str:
        """Another attempt at the same message is the same transaction, which the homeserver takes once."""
        if self._unconfirmed.get(address, (None,))[0] != body:
            self._unconfirmed[address] = body, secrets.token_hex(16)
        event = await self._api.send(address.chat, "m.room.message", *self._unconfirmed[address])
        del self._unconfirmed[address]
        return event

    async def _upload(self, room: str, file: File) -> Json:
        data, secret = encodable(file.text).encode(), self._api.room(room).encrypted
        request = self._api.client.upload(io.BytesIO(data), "text/plain", encrypt=secret, filesize=len(data))
        stored, keys = await self._api.call(request)
        place = {"file": keys | {"url": stored.content_uri}} if secret else {"url": stored.content_uri}
        info = {"mimetype": "text/plain", "size": len(data)}
        return {"msgtype": "m.file", "body": file.name, "filename": file.name, "info": info, **place}

    async def _show_typing(self, room: str, typing: bool) -> None:
        if self._listener.knows_rooms.is_set():
            with contextlib.suppress(RetryLater, Undeliverable):
                await self._api.call(self._api.client.room_typing(room, typing), seconds=1)

    def _room_with(self, user: str) -> str:
        """Anyone can invite the two of us to a room that others can read."""
        for name, room in self._api.client.rooms.items():
            is_closed = room.join_rule == "invite" and room.history_visibility != "world_readable"
            is_theirs = user not in room.invited_users or name in self._own_rooms
            if set(room.users) == {self._api.me, user} and is_closed and is_theirs:
                return str(name)
        return ""


async def _soon(is_known: Callable[[], object]) -> None:
    """Give the listener a moment to learn of a room that is new."""
    deadline = time.monotonic() + OPENING_SECONDS
    while not is_known() and time.monotonic() < deadline:
        await asyncio.sleep(0.05)


async def _report(trouble: Exception, reception: Reception) -> None:
    if isinstance(trouble, WrongToken):
        trouble = Problem("matrix.wrong_token")
    reason = ENGLISH.tell_plain(trouble if isinstance(trouble, Problem) else unreachable("matrix.homeserver", trouble))
    log.warning("%s", reason)
    with contextlib.suppress(Exception):  # the database may be what is down, and listening must outlast that
        await reception.fail(PLATFORM, reason)
