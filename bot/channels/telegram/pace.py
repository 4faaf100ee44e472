"""Calls to a chat, within Telegram's rate limits: overall, for each chat, and the waits that it orders."""

import asyncio
from typing import Any

from bot.bus.pacing import Limit, Pace
from bot.channels.telegram.api import Api
from bot.channels.telegram.driver import NO_ANSWER, ApiError, Json
from bot.domain.chat import Address

PUBLIC_SENDS_PER_SECOND = 30
PRIVATE_RATE, PRIVATE_BURST = 1.0, 30
GROUP_RATE, GROUP_BURST = 20 / 60, 15
MOST_IN_FLIGHT = 32
UNSTATED_WAIT_SECONDS = 3


def pace_for(sends_per_second: float) -> Pace:
    # Only a self-hosted server takes more than the public limit, and it has no limits for a chat.
    scale = max(1, sends_per_second / PUBLIC_SENDS_PER_SECOND)

    def of_chat(chat: str) -> Limit:
        rate, burst = (GROUP_RATE, GROUP_BURST) if is_group(chat) else (PRIVATE_RATE, PRIVATE_BURST)
        return rate * scale, burst * scale

    return Pace(of_chat, (sends_per_second, max(1, sends_per_second / 3)))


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
