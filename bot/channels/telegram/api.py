"""The connection to Telegram: the chosen library, deadlines, and errors that never quote the token."""

import asyncio
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from aiohttp import ClientError, ClientSession, ClientTimeout, TCPConnector

from bot.channels.telegram.driver import NO_ANSWER, ApiError, Driver, Json
from bot.channels.telegram.settings import TelegramConfig
from bot.domain.imports import without
from bot.domain.problem import Problem

CALL_SECONDS = 20.0
TRANSFER_SECONDS = 120.0


class Api:
    def __init__(self, config: TelegramConfig) -> None:
        self._config = config
        self._url = config.api_url.rstrip("/")

    async def open(self) -> None:
        if not re.fullmatch(r"\d+:[\w-]+", self._config.token, re.ASCII):
            raise Problem("telegram.malformed_token")
        if self._config.webhook and not re.fullmatch(r"[\w-]{1,256}", self._config.webhook.secret, re.ASCII):
            raise Problem("telegram.malformed_secret")
        make_driver = await asyncio.to_thread(_import_driver, self._config.library)  # aiogram takes seconds
        self._session = ClientSession(
            connector=TCPConnector(limit=0, keepalive_timeout=50), timeout=ClientTimeout(), proxy=_proxy(self._url)
        )
        self._driver = make_driver(self._config.token, self._url, self._session)

    async def close(self) -> None:
        if hasattr(self, "_session"):
            await self._session.close()

    async def call(self, method: str, params: Json, seconds: float | None = None) -> Any:
        try:
            async with asyncio.timeout(seconds or CALL_SECONDS):
                return await self._driver.call(method, params)
        except ApiError as error:
            error.args = (self._redacted(error),)
            raise error from None
        except TimeoutError:
            raise ApiError(NO_ANSWER, "no answer in time") from None
        except Exception as error:  # each library trips in its own way over an answer of the wrong shape
            raise ApiError(NO_ANSWER, f"{type(error).__name__}: {self._redacted(error)}") from None

    async def fetch(self, method: str, params: Json, field: str, seconds: float | None = None) -> Any:
        """One field of the result."""
        result = await self.call(method, params, seconds)
        if not isinstance(result, dict) or field not in result:
            raise ApiError(NO_ANSWER, f"the answer to {method} has no {field}")
        return result[field]

    async def download(self, path: str, most_bytes: int) -> bytes:
        content = bytearray()
        url = f"{self._url}/file/bot{self._config.token}/{path}"
        try:
            async with asyncio.timeout(TRANSFER_SECONDS), self._session.get(url) as response:
                if not response.ok:
                    raise ApiError(response.status, f"HTTP {response.status}")
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > most_bytes:
                        raise ApiError(400, "file is too big")
        except (ClientError, TimeoutError) as error:
            raise ApiError(NO_ANSWER, self._redacted(error) or "no answer in time") from None
        return bytes(content)

    def _redacted(self, error: Exception) -> str:
        secret = self._config.token.partition(":")[2]  # URLs may spell the colon in another way
        return str(error).replace(secret, "<token>")[:300]


def _import_driver(library: str) -> Callable[[str, str, ClientSession], Driver]:
    if library == "aiogram":
        from bot.channels.telegram.aiogram_driver import AiogramDriver

        return AiogramDriver
    with without("cryptography", "httpx._main"):  # 11 MB, for Telegram Passport and a command-line client
        from bot.channels.telegram.ptb_driver import PtbDriver

    return PtbDriver


def _proxy(url: str) -> str | None:
    """Read once: aiohttp's `trust_env` would do it in a thread on every call."""
    parts = urlsplit(url)
    return None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
