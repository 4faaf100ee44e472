"""The bot's device on its homeserver: calls, their failures in the bus's terms, and the keys of encrypted rooms."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import aiohttp
import nio

from bot.bus.channel import RetryLater, Undeliverable
from bot.channels.matrix.settings import MatrixConfig
from bot.domain.problem import Problem

CALL_SECONDS = 60
SYNC_SECONDS = 20
PAGE = 100  # events
_FILTER = {
    "presence": {"types": []},
    "account_data": {"types": []},
    "room": {"timeline": {"limit": PAGE}, "ephemeral": {"types": []}, "account_data": {"types": []}},
}

Json = dict[str, Any]


class WrongToken(RetryLater):
    """What waits to be sent is kept for the next token."""


class _Client(nio.AsyncClient):  # type: ignore[misc]
    def _handle_timeline_event(self, event: Any, *place: Any) -> Any:
        """Decrypting is left to `readable`. Here a payload could pose as the room's state, or break the whole sync."""
        return None if isinstance(event, nio.MegolmEvent) else super()._handle_timeline_event(event, *place)


class Api:
    def __init__(self, config: MatrixConfig) -> None:
        # By itself, nio would retry for ever, and save the sync token before we have stored the messages.
        options = nio.AsyncClientConfig(max_limit_exceeded=0, max_timeouts=0, store_sync_tokens=False)
        self.client = _Client(config.homeserver.rstrip("/"), config.user, config=options)
        self.client.access_token = config.token
        self.me, self._token = config.user, config.token
        self._sending: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def identify(self) -> str:
        """Returns the id of the token's device."""
        try:
            answer = await self.call(self.client.whoami())
        except WrongToken:
            raise Problem("matrix.wrong_token") from None
        except Undeliverable as refusal:  # something other than a homeserver
            raise RetryLater(str(refusal)) from None
        if answer.user_id != self.me:
            raise Problem("matrix.wrong_user", user=answer.user_id)
        if not answer.device_id:
            raise Problem("matrix.wrong_token")
        return str(answer.device_id)

    def load_keys(self, device: str, folder: Path) -> None:
        self.client.store_path = str(folder)
        self.client.restore_login(self.me, device, self._token)

    async def close(self) -> None:
        await self.client.close()
        if self.client.store:
            self.client.store.database.close()

    async def call(self, request: Awaitable[Any], seconds: float = CALL_SECONDS) -> Any:
        try:
            async with asyncio.timeout(seconds):
                answer = await request
        except (aiohttp.ClientError, TimeoutError) as error:
            raise RetryLater(type(error).__name__) from None
        failure = answer[0] if isinstance(answer, tuple) else answer
        if not isinstance(failure, nio.ErrorResponse):
            return answer
        status = failure.transport_response.status
        reason = f"{status} {failure.status_code or ''} {failure.message}"[:200]
        if status == 401:
            self.client.access_token = self._token  # nio forgets an expired one, and would then refuse to call
            raise WrongToken(reason)
        if 400 <= status < 500 and status not in (408, 429):
            raise Undeliverable(reason)
        raise RetryLater(reason, failure.retry_after_ms and failure.retry_after_ms / 1000)

    async def sync(self, since: str, *, first: bool) -> Any:
        """The first of a process brings every room's members and settings, and does not wait for news."""
        wait = 0 if first else SYNC_SECONDS * 1000
        # Synapse answers a repeated request from a cache, whose old idea of "now" would make history look new.
        unique = {"presence": {"types": [], "not_types": [secrets.token_hex(8)]}} if first else {}
        request = self.client.sync(wait, _FILTER | unique, since or None, full_state=first)
        return await self.call(request, 5 * CALL_SECONDS if first else CALL_SECONDS)

    async def exchange_keys(self) -> None:
        client = self.client
        if client.should_upload_keys:
            await self.call(client.keys_upload())
        if client.should_query_keys:
            await self.call(client.keys_query())
        if client.should_claim_keys:
            await self.call(client.keys_claim(client.get_users_for_key_claiming()))
        await self.call(client.send_to_device_messages())

    async def send(self, room: str, kind: str, content: Json, transaction: str | None = None) -> str:
        """Returns the event's id. In an encrypted room, every device of every member gets the key."""
        client = self.client
        async with self._sending.setdefault(room, asyncio.Lock()):
            if self.room(room).encrypted and client.should_query_keys:
                await self.call(client.keys_query())
            try:
                request = client.room_send(room, kind, content, transaction, ignore_unverified_devices=True)
                return str((await self.call(request)).event_id)
            finally:
                client.sharing_session.pop(room, None)  # after a failed claim of keys, nio would wait on it for ever

    def room(self, room: str) -> Any:
        if room not in self.client.rooms:
            raise Undeliverable("the bot is not in that room")
        return self.client.rooms[room]

    def readable(self, room: str, event: Any) -> Json:
        """The event, decrypted if its key has come."""
        if isinstance(event, nio.MegolmEvent):
            event.room_id = room
            with contextlib.suppress(nio.EncryptionError):
                event = self.client.decrypt_event(event)
        return dict(event.source)

    async def fetch(self, room: str, event: str) -> Json:
        """Empty if there is no such event, or the bot may not see it."""
        try:
            return self.readable(room, (await self.call(self.client.room_get_event(room, event))).event)
        except Undeliverable:
            return {}
