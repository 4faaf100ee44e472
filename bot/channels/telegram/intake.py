"""What polling and webhooks share: storing updates, answering taps, and reporting how receiving goes."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from bot.bus.channel import Reception
from bot.channels.telegram.albums import album_of, joined
from bot.channels.telegram.chats import Chats
from bot.channels.telegram.driver import ApiError, Json
from bot.channels.telegram.updates import PLATFORM, Identity, Move, read
from bot.domain.chat import Address, Inbound

log = logging.getLogger(__name__)

AWAY_SECONDS = 60
ALBUMS_REMEMBERED = 100


class Intake:
    def __init__(self, reception: Reception, chats: Chats, me: Identity, tasks: asyncio.TaskGroup) -> None:
        self._reception, self._chats, self._me, self._tasks = reception, chats, me, tasks
        self._heard_at = 0.0  # by the wall clock, which goes on while the machine sleeps
        self._our_albums: deque[str] = deque(maxlen=ALBUMS_REMEMBERED)  # in a group, their late files name nobody

    @property
    def caught_up(self) -> bool:
        return abs(time.time() - self._heard_at) < AWAY_SECONDS

    async def heard(self) -> None:
        await self._reception.heard(PLATFORM)
        self._heard_at = time.time()

    async def store(self, updates: Sequence[Json]) -> None:
        """Once this returns, the updates may be confirmed."""
        tapped_at = time.time() if self.caught_up else await self._reception.last_heard(PLATFORM)
        messages: list[Inbound] = []
        for update in joined(updates):
            found = self._read(update, tapped_at)
            if isinstance(found, Inbound):
                messages.append(found)
                if album := album_of(update):
                    self._our_albums.append(album)
            elif found:
                await self._receive(messages)
                await self._reception.moved(Address(PLATFORM, found.old), Address(PLATFORM, found.new))
                messages = []
        await self._receive(messages)
        for update in updates:
            if query := update.get("callback_query"):
                self._tasks.create_task(self._answer(query))

    async def _receive(self, messages: Sequence[Inbound]) -> None:
        if messages:
            await self._reception.receive(messages)

    def _read(self, update: Json, tapped_at: float) -> Inbound | Move | None:
        try:
            return read(update, self._me, tapped_at, self._our_albums)
        except Exception as error:
            log.warning("Skipped Telegram's malformed update %s: %r", update.get("update_id"), error)
            return None

    async def _answer(self, query: Json) -> None:
        """Stop the button's spinner. Telegram refuses this for an old tap."""
        with suppress(ApiError, KeyError, TypeError):
            chat = str(query["message"]["chat"]["id"])
            await self._chats.call(chat, "answerCallbackQuery", {"callback_query_id": query["id"]})
