"""Calls through aiogram."""

from functools import cache
from typing import Any

from aiogram import Bot, exceptions
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.methods import TelegramMethod
from aiogram.types import BufferedInputFile
from aiohttp import ClientSession

from bot.channels.telegram.driver import NO_ANSWER, ApiError, Json, Upload

_STATUSES = {
    exceptions.TelegramBadRequest: 400,
    exceptions.TelegramUnauthorizedError: 401,
    exceptions.TelegramForbiddenError: 403,
    exceptions.TelegramNotFound: 404,
    exceptions.TelegramConflictError: 409,
}


class AiogramDriver:
    def __init__(self, token: str, api_url: str, session: ClientSession) -> None:
        self._bot = Bot(token, session=_BorrowedSession(api_url, session))

    async def call(self, method: str, params: Json) -> Any:
        values = {
            name: BufferedInputFile(value.content, value.name) if isinstance(value, Upload) else value
            for name, value in params.items()
        }
        try:
            return await self._bot(_untyped(method)(**values))
        except exceptions.TelegramRetryAfter as refusal:
            raise ApiError(429, "Too Many Requests", retry_after=refusal.retry_after) from None
        except exceptions.TelegramMigrateToChat as refusal:
            raise ApiError(400, refusal.message, moved_to=str(refusal.migrate_to_chat_id)) from None
        except exceptions.TelegramAPIError as refusal:
            raise ApiError(_STATUSES.get(type(refusal), NO_ANSWER), str(refusal.message)) from None
        except exceptions.ClientDecodeError:
            raise ApiError(NO_ANSWER, "the answer is not the Bot API's") from None


class _BorrowedSession(AiohttpSession):
    def __init__(self, api_url: str, session: ClientSession) -> None:
        super().__init__(api=TelegramAPIServer.from_base(api_url), timeout=0)  # the caller keeps the deadline
        self._borrowed = session

    async def create_session(self) -> ClientSession:
        return self._borrowed


@cache
def _untyped(name: str) -> type[TelegramMethod[Any]]:
    class Untyped(TelegramMethod[Any]):
        __returning__ = Any
        __api_method__ = name

    return Untyped
