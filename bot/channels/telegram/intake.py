"""What polling and webhooks share: storing updates, answering taps, and reporting how receiving goes."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from bot.bus.channel import Reception
from bot.channels.telegram.driver import WRONG_TOKEN, ApiError, Json
from bot.channels.telegram.pace import Chats
from bot.channels.telegram.updates import PLATFORM, Identity, Move, album_of, read, with_albums_joined
from bot.domain.chat import Address, Inbound
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH

log = logging.getLogger(__name__)

AWAY_SECONDS = 60
ALBUMS_REMEMBERED = 100
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 15
TOLERATED = 3  # a restart overlaps with the old process for a moment, and networks hiccup
CONFLICT_WINDOW_SECONDS = 300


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
        for update in with_albums_joined(updates):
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


class Trouble:
    def __init__(self, reception: Reception) -> None:
        self._reception = reception
        self._failures = 0
        self._conflicts: deque[float] = deque(maxlen=TOLERATED + 1)
        self._reported = ""

    def over(self) -> None:
        self._failures, self._reported = 0, ""

    async def outlast(self, error: Exception) -> None:
        self._failures += 1
        if problem := self._diagnose(error):
            await self._report(ENGLISH.tell_plain(problem))
        else:
            log.info("Receiving from Telegram failed, and will be tried again: %s", error)
        pause = min(FIRST_PAUSE_SECONDS * 2 ** min(self._failures - 1, 10), LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(max(pause, error.retry_after if isinstance(error, ApiError) else 0))

    def _diagnose(self, error: Exception) -> Problem | None:
        if isinstance(error, Problem):
            return error
        if not isinstance(error, ApiError):
            return Problem("telegram.not_stored", reason=str(error) or type(error).__name__)
        if error.status in WRONG_TOKEN:
            return Problem("telegram.wrong_token")
        if error.status == 409 and error.says("webhook"):
            return Problem("telegram.webhook_in_the_way")
        if error.status == 409:
            # Two pollers take turns at succeeding, so their conflicts need not come in a row.
            self._conflicts.append(now := time.monotonic())
            lasting = len(self._conflicts) > TOLERATED and now - self._conflicts[0] < CONFLICT_WINDOW_SECONDS
            return Problem("telegram.second_poller") if lasting else None
        return Problem("telegram.unreachable", reason=str(error)) if self._failures > TOLERATED else None

    async def _report(self, reason: str) -> None:
        if reason == self._reported:
            return
        try:
            await self._reception.fail(PLATFORM, reason)
            self._reported = reason
        except Exception:
            log.error("%s", reason)
