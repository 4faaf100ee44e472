"""Calls through python-telegram-bot."""

import json
import logging
import warnings
from datetime import timedelta
from typing import Any

from aiohttp import ClientSession, FormData
from telegram import Bot, InputFile, error
from telegram.request import BaseRequest, RequestData

from bot.channels.telegram.driver import NO_ANSWER, ApiError, Json, Upload

_STATUSES = {error.BadRequest: 400, error.Forbidden: 403, error.Conflict: 409}


class PtbDriver:
    def __init__(self, token: str, api_url: str, session: ClientSession) -> None:
        logging.getLogger("telegram.Bot").setLevel(logging.INFO)  # its debug lines quote the token
        # The typed methods that it recommends build objects that we don't need, and reject whole batches.
        warnings.filterwarnings("ignore", message=r"Please use 'Bot\.\w+' instead of 'Bot\.do_api_request")
        warnings.filterwarnings("ignore", message=r".*`retry_after` will be of type")
        request = _AiohttpRequest(session)
        self._bot = Bot(token, base_url=f"{api_url}/bot", request=request, get_updates_request=request)

    async def call(self, method: str, params: Json) -> Any:
        values = {
            name: InputFile(value.content, value.name) if isinstance(value, Upload) else value
            for name, value in params.items()
        }
        try:
            return await self._bot.do_api_request(method, values)
        except error.RetryAfter as refusal:
            wait = refusal.retry_after
            seconds = wait.total_seconds() if isinstance(wait, timedelta) else wait
            raise ApiError(429, refusal.message, retry_after=seconds) from None
        except error.ChatMigrated as refusal:
            raise ApiError(400, refusal.message, moved_to=str(refusal.new_chat_id)) from None
        except error.InvalidToken as refusal:  # stands for 404 too
            reason = str(refusal.__cause__)
            raise ApiError(404 if "not found" in reason.lower() else 401, reason) from None
        except error.TelegramError as refusal:
            raise ApiError(_STATUSES.get(type(refusal), NO_ANSWER), refusal.message) from None


class _AiohttpRequest(BaseRequest):
    """Stands in for the library's httpx client, which costs more CPU a call and logs URLs, token included."""

    def __init__(self, session: ClientSession) -> None:
        self._session = session

    @property
    def read_timeout(self) -> None:
        return None

    async def initialize(self) -> None:
        """The session belongs to the caller."""

    async def shutdown(self) -> None:
        """The session belongs to the caller."""

    async def do_request(
        self, url: str, method: str, request_data: RequestData | None = None, *_: Any, **__: Any
    ) -> tuple[int, bytes]:
        data = request_data or RequestData()
        body: Json = {"data": _form(data)} if data.contains_files else {"json": data.parameters}
        try:
            async with self._session.request(method, url, **body) as response:
                return response.status, await response.read()
        except Exception as trouble:
            raise error.NetworkError(str(trouble) or type(trouble).__name__) from None

    @staticmethod
    def parse_json_payload(payload: bytes) -> Json:
        # The library's own logs the payload, and a proxy's error page may quote the URL.
        try:
            return dict(json.loads(payload))
        except (ValueError, TypeError):
            raise error.TelegramError("the answer is not the Bot API's") from None


def _form(data: RequestData) -> FormData:
    form = FormData(data.json_parameters, quote_fields=False)
    for field, (name, content, media_type) in data.multipart_data.items():
        form.add_field(field, content, filename=name, content_type=media_type)
    return form
