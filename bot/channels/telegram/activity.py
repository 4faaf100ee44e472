"""Typing signs and streamed drafts, sent in the background with whatever capacity replies leave.

Only a new message or 30 seconds take a draft away, and on Android it blocks Send meanwhile. So none is sent twice.
"""

import asyncio
import itertools
import logging
import time
from dataclasses import dataclass

from bot.bus.pacing import Pace
from bot.channels.telegram.delivery import pages
from bot.channels.telegram.driver import ApiError, Json
from bot.channels.telegram.pace import Chats, destination, is_group
from bot.domain.chat import Address
from bot.domain.waiting import cancel, wait_until_set

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25  # a reply that comes sooner needs no sign
DRAFT_SECONDS = 1.0
REFRESH_SECONDS = 4.5  # the sign lasts five
OVERTAKING_SECONDS = 0.5
FORGOTTEN_SECONDS = 1800
MOST_AT_ONCE = 8
MOST_DRAFT_CHARACTERS = 8000  # each draft is rendered afresh
TYPING, DRAFT = "sendChatAction", "sendMessageDraft"


@dataclass
class _Turn:
    draft_id: int
    due: float
    touched: float = 0.0
    draft: str = ""
    shown: str = ""
    shown_at: float = float("-inf")
    refused: frozenset[str] = frozenset()


class Activity:
    def __init__(self, chats: Chats, pace: Pace) -> None:
        self._chats, self._pace = chats, pace
        self._turns: dict[Address, _Turn] = {}
        self._drafts_under_way: dict[Address, asyncio.Event] = {}
        self._draft_ids = itertools.count(1)
        self._unsupported: set[str] = set()
        self._task: asyncio.Task[None] | None = None

    def show(self, address: Address, draft: str) -> None:
        now = time.monotonic()
        if not (turn := self._turns.get(address)):
            turn = self._turns[address] = _Turn(next(self._draft_ids), now + TICK_SECONDS)
        turn.touched, turn.draft = now, "" if is_group(address.chat) else draft[:MOST_DRAFT_CHARACTERS]
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._run())

    async def give_way(self, address: Address) -> None:
        """A message is going out. A draft that arrived after it would linger beside it."""
        if turn := self._turns.get(address):
            turn.shown, turn.shown_at = turn.draft, time.monotonic()
            turn.due = turn.shown_at + DRAFT_SECONDS
        if arrived := self._drafts_under_way.get(address):
            await wait_until_set(arrived, OVERTAKING_SECONDS)

    def end(self, address: Address) -> None:
        self._turns.pop(address, None)

    async def close(self) -> None:
        if self._task:
            await cancel(self._task)

    async def _run(self) -> None:
        while self._turns:
            await asyncio.sleep(TICK_SECONDS)
            now = time.monotonic()
            self._turns = {key: turn for key, turn in self._turns.items() if now - turn.touched < FORGOTTEN_SECONDS}
            longest_waiting = sorted(self._turns.items(), key=lambda pair: pair[1].shown_at)
            chosen = (
                self._signal(address, turn)
                for address, turn in longest_waiting
                if self._is_due(turn, now) and not self._chats.crowded and self._pace.take_spare(address.chat)
            )
            await asyncio.gather(*itertools.islice(chosen, MOST_AT_ONCE))

    def _method(self, turn: _Turn) -> str | None:
        wanted = (DRAFT, TYPING) if turn.draft.strip() and turn.draft != turn.shown else (TYPING,)
        return next((method for method in wanted if method not in turn.refused | self._unsupported), None)

    def _is_due(self, turn: _Turn, now: float) -> bool:
        if not (method := self._method(turn)):
            return False
        if method == DRAFT:
            return now - turn.shown_at >= DRAFT_SECONDS
        return now >= turn.due

    async def _signal(self, address: Address, turn: _Turn) -> None:
        if self._turns.get(address) is not turn or not (method := self._method(turn)):
            return
        turn.shown, turn.shown_at = turn.draft, time.monotonic()
        turn.due = turn.shown_at + REFRESH_SECONDS
        params: Json = {"action": "typing"}
        if method == DRAFT:
            text = ["…", *pages(turn.draft)][-1]
            params = {"draft_id": turn.draft_id, "text": text, "parse_mode": "HTML", "can_stop": True}
            self._drafts_under_way[address] = asyncio.Event()
        try:
            await self._chats.call(address.chat, method, destination(address) | params, REFRESH_SECONDS)
        except ApiError as error:
            log.debug("No more %s in this turn of %s: %s", method, address.key, error)
            if method == DRAFT or not error.retry_after:
                turn.refused, turn.due = turn.refused | {method}, 0
            if error.status == 404:
                self._unsupported.add(method)
        finally:
            if arrived := self._drafts_under_way.pop(address, None):
                arrived.set()
