"""Calls to a chat. All pass through here, so that none is made while Telegram has told us to wait."""

import asyncio
from typing import Any

from bot.channels.telegram.api import Api
from bot.channels.telegram.driver import NO_ANSWER, ApiError, Json
from bot.channels.telegram.pace import Pace
from bot.domain.chat import Address

MOST_IN_FLIGHT = 32
UNSTATED_WAIT_SECONDS = 3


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
