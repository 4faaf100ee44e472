"""Calls to a chat, within Telegram's rate limits: overall, for each chat, and the waits that it orders."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from bot.channels.telegram.api import Api
from bot.channels.telegram.driver import NO_ANSWER, ApiError, Json
from bot.domain.chat import Address

PUBLIC_SENDS_PER_SECOND = 30
PRIVATE_RATE, PRIVATE_BURST = 1.0, 30
GROUP_RATE, GROUP_BURST = 20 / 60, 15
FEWEST_TO_FORGET = 1000
MOST_IN_FLIGHT = 32
UNSTATED_WAIT_SECONDS = 3


@dataclass
class _Bucket:
    """A token bucket, kept as the moment at which it will be full again."""

    rate: float
    burst: float
    full_at: float = 0.0
    closed_until: float = 0.0

    def reserve(self) -> float:
        """Take a token, and return how long to wait for it."""
        now = time.monotonic()
        self.full_at = max(self.full_at, now) + 1 / self.rate
        return self.full_at - now - self.burst / self.rate

    @property
    def half_full(self) -> bool:
        return (self.full_at - time.monotonic()) * self.rate <= self.burst / 2


class Pace:
    def __init__(self, sends_per_second: float) -> None:
        self._overall = _Bucket(sends_per_second, max(1, sends_per_second / 3))
        # Only a self-hosted server takes more than the public limit, and it has no limits for a chat.
        self._scale = max(1, sends_per_second / PUBLIC_SENDS_PER_SECOND)
        self._chats: dict[str, _Bucket] = {}
        self._forget_at = FEWEST_TO_FORGET

    async def wait(self, chat: str) -> None:
        await self._wait_for_opening(chat)
        for bucket in (self._bucket(chat), self._overall):
            if (seconds := bucket.reserve()) > 0:
                await asyncio.sleep(seconds)
        await self._wait_for_opening(chat)

    def take_spare(self, chat: str) -> bool:
        """Allow a call that nobody needs, if that leaves plenty for replies."""
        buckets = (self._overall, self._bucket(chat))
        if self.closed_for(chat) or not all(bucket.half_full for bucket in buckets):
            return False
        for bucket in buckets:
            bucket.reserve()
        return True

    def close(self, chat: str, seconds: float) -> None:
        bucket = self._bucket(chat)
        bucket.closed_until = max(bucket.closed_until, time.monotonic() + seconds)
        # A whole burst straight after the wait would earn another one.
        bucket.full_at = max(bucket.full_at, bucket.closed_until + bucket.burst / bucket.rate * 2 / 3)

    def closed_for(self, chat: str) -> float:
        bucket = self._chats.get(chat)
        return max(0, bucket.closed_until - time.monotonic()) if bucket else 0

    async def _wait_for_opening(self, chat: str) -> None:
        while seconds := self.closed_for(chat):
            await asyncio.sleep(seconds)

    def _bucket(self, chat: str) -> _Bucket:
        if chat not in self._chats:
            self._forget_idle()
            rate, burst = (GROUP_RATE, GROUP_BURST) if is_group(chat) else (PRIVATE_RATE, PRIVATE_BURST)
            self._chats[chat] = _Bucket(rate * self._scale, burst * self._scale)
        return self._chats[chat]

    def _forget_idle(self) -> None:
        if len(self._chats) >= self._forget_at:
            now = time.monotonic()
            self._chats = {chat: bucket for chat, bucket in self._chats.items() if bucket.full_at > now}
            self._forget_at = max(FEWEST_TO_FORGET, 2 * len(self._chats))


def is_group(chat: str) -> bool:
    return chat.startswith("-")


class Chats:
    def __init__(self, api: Api, pace: Pace) -> None:
        self._api, self._pace = api, pace
        self._slots = asyncio.Semaphore(MOST_IN_FLIGHT)

    @property
    def crowded(self) -> bool:
        return self._slots.locked()

    async def call(self, chat: str, method: str, params: Json, seconds: float | None = None) -> Any:
        async with self._slots:
            if wait := self._pace.closed_for(chat):
                raise ApiError(429, "Telegram asked for a pause", retry_after=wait)
            try:
                return await self._api.call(method, params, seconds)
            except ApiError as error:
                if error.status == NO_ANSWER and error.says("too many requests"):
                    error.retry_after = UNSTATED_WAIT_SECONDS
                if error.retry_after:
                    self._pace.close(chat, error.retry_after)
                raise


def destination(address: Address) -> Json:
    topic = {"message_thread_id": int(address.thread)} if address.thread else {}
    return {"chat_id": int(address.chat), **topic}
