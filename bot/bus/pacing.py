"""A platform's rate limits, kept by all workers together. No call waits for the database.

Each worker has an equal share of the overall limit. In a chat, it takes each of the others to be spending as much as
it does itself, until the next exchange tells what they did spend, and which waits the platform has ordered.
"""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from bot.bus import serving
from bot.store import rates
from bot.store.changes import OutsideChanges
from bot.store.database import Database, StoreTrouble
from bot.store.rates import Use

EXCHANGE_SECONDS = 0.5
FEWEST_TO_FORGET = 1000

Limit = tuple[float, float]  # calls a second, and how many may go at once


@dataclass
class _Bucket:
    """A token bucket, kept as the moment at which it will be full again."""

    rate: float
    burst: float
    full_at: float = 0.0
    closed_until: float = -math.inf
    line: asyncio.Lock = field(default_factory=asyncio.Lock)

    def wait_for(self, tokens: int) -> float:
        return self.full_at - time.monotonic() - max(0, self.burst - tokens) / self.rate

    def take(self, tokens: int) -> None:
        self.full_at = max(self.full_at, time.monotonic()) + tokens / self.rate

    @property
    def half_full(self) -> bool:
        return (self.full_at - time.monotonic()) * self.rate <= self.burst / 2

    @property
    def earliest_full(self) -> float:
        """A whole burst straight after an ordered wait would earn another one."""
        return self.closed_until + self.burst / self.rate * 2 / 3


class Pace:
    def __init__(self, of_chat: Callable[[str], Limit], overall: Limit | None = None) -> None:
        self.workers = 1
        self._of_chat, self._overall = of_chat, overall and _Bucket(*overall)
        self._chats: dict[str, _Bucket] = {}
        self._untold: dict[str, int] = {}  # calls since the last exchange; a chat that was only closed has 0
        self._forget_at = FEWEST_TO_FORGET

    async def wait(self, chat: str) -> None:
        async with (bucket := self._bucket(chat)).line:
            while (seconds := max(self.closed_for(chat), bucket.wait_for(self.workers))) > 0:
                await asyncio.sleep(min(seconds, EXCHANGE_SECONDS))
            self._take(chat)
        if self._overall:
            seconds = self._overall.wait_for(self.workers)
            self._overall.take(self.workers)
            if seconds > 0:
                await asyncio.sleep(seconds)
        while seconds := self.closed_for(chat):
            await asyncio.sleep(seconds)

    def take_spare(self, chat: str) -> bool:
        """Allow a call that nobody needs, if that leaves plenty for replies."""
        if self.closed_for(chat) or not all(each.half_full for each in (self._overall, self._bucket(chat)) if each):
            return False
        self._take(chat)
        if self._overall:
            self._overall.take(self.workers)
        return True

    def close(self, chat: str, seconds: float) -> None:
        self._close(self._bucket(chat), seconds)
        self._untold.setdefault(chat, 0)

    def closed_for(self, chat: str) -> float:
        bucket = self._chats.get(chat)
        return max(0, bucket.closed_until - time.monotonic()) if bucket else 0

    async def exchange(self, database: Database, route: str) -> None:
        """A worker that is alone only reads, unless it has been ordered to wait."""
        told, now = dict(self._untold), time.monotonic()
        buckets = {chat: self._bucket(chat) for chat in told}
        news = {
            chat: Use(max(0, each.earliest_full - now), self.closed_for(chat), told[chat] / each.rate)
            for chat, each in buckets.items()
        }
        count, uses = await database.read(lambda tx: (len(serving.machines(tx, route)), rates.read(tx, route)))
        self.workers = max(1, count)
        if news:
            uses = await database.do(rates.add, route, news)
        self._learn(uses, told)

    async def follow(self, database: Database, route: str) -> None:
        """Until cancelled."""
        changes = OutsideChanges(database)
        while True:
            await asyncio.sleep(EXCHANGE_SECONDS)
            if changes.possible() or self._untold or self.workers > 1:
                with suppress(StoreTrouble):
                    await self.exchange(database, route)

    def _learn(self, uses: Mapping[str, Use], told: Mapping[str, int]) -> None:
        for chat, use in uses.items():
            bucket, untold = self._bucket(chat), self._untold.pop(chat, 0) - told.get(chat, 0)
            full_at = time.monotonic() + use.full_in + untold * self.workers / bucket.rate
            bucket.full_at = full_at if self.workers > 1 else max(full_at, bucket.full_at)
            if use.closed_for > 0:
                self._close(bucket, use.closed_for)
            if untold or self.closed_for(chat) > max(0, use.closed_for) + EXCHANGE_SECONDS:
                self._untold[chat] = untold

    def _take(self, chat: str) -> None:
        self._bucket(chat).take(self.workers)
        if self.workers > 1:
            self._untold[chat] = self._untold.get(chat, 0) + 1

    def _close(self, bucket: _Bucket, seconds: float) -> None:
        bucket.closed_until = max(bucket.closed_until, time.monotonic() + seconds)
        bucket.full_at = max(bucket.full_at, bucket.earliest_full)

    def _bucket(self, chat: str) -> _Bucket:
        if chat not in self._chats:
            self._forget_idle()
            self._chats[chat] = _Bucket(*self._of_chat(chat))
        return self._chats[chat]

    def _forget_idle(self) -> None:
        if len(self._chats) >= self._forget_at:
            now = time.monotonic()
            self._chats = {chat: bucket for chat, bucket in self._chats.items() if bucket.full_at > now}
            self._forget_at = max(FEWEST_TO_FORGET, 2 * len(self._chats))
