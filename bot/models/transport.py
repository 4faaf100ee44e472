"""HTTP for every model: one connection pool, proxies, limits, retries, and splitting an answer into JSON events."""

import asyncio
import json
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from bot.models.model import GARBLED, OVERSIZED, SILENT, UNREACHABLE, ApiFailure

PAUSES = (0.5, 1.5, 4.0)  # before each retry
LONGEST_PAUSE = 60
CONNECT_SECONDS = 15
SILENCES_PER_ANSWER = 6  # a server that trickles for ever is given this many timeouts in all
MAX_BYTES = 32 * 2**20

T = TypeVar("T")
DONE = {"type": "[DONE]"}


class Transport:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._proxies: dict[str, str | None] = {}

    async def stream(
        self, url: str, headers: Mapping[str, str], body: Any, seconds: float, on_events: Callable[[list[Any]], None]
    ) -> None:
        """POST JSON and hand over the answer's events as they arrive."""
        data = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        parser = EventParser()
        async with self._request(url, {**headers, "Content-Type": "application/json"}, data, seconds) as response:
            async for chunk in _capped(response):
                on_events(parser.feed(chunk))
        on_events(parser.end())

    async def fetch(self, url: str, headers: Mapping[str, str], data: Any, seconds: float) -> Any:
        """One JSON answer: to a POST, or to a GET where there is no data."""
        async with self._request(url, headers, data, seconds) as response:
            raw = b"".join([chunk async for chunk in _capped(response)])
        try:
            return json.loads(raw)
        except (ValueError, RecursionError):
            raise ApiFailure(GARBLED, "the answer is not JSON") from None

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()

    @asynccontextmanager
    async def _request(
        self, url: str, headers: Mapping[str, str], data: Any, seconds: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise ApiFailure(401, "the key holds characters that no key has")
        if "Authorization" in headers and "@" in url.partition("//")[2].partition("/")[0]:
            raise ApiFailure(400, "base_url can't hold a password when api_key is set")
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=0)
            self._session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        timeout = aiohttp.ClientTimeout(seconds * SILENCES_PER_ANSWER, sock_connect=CONNECT_SECONDS, sock_read=seconds)
        try:
            async with self._session.request(
                "GET" if data is None else "POST",
                url,
                headers=headers,
                data=data,
                timeout=timeout,
                proxy=self._proxy(url),
                allow_redirects=False,  # a redirect would carry the key to another server
            ) as response:
                if response.status >= 300:
                    raise await _failure(response)
                yield response
        except aiohttp.ClientResponseError as error:  # its own text quotes the proxy's password
            raise ApiFailure(UNREACHABLE, f"{error.status} {error.message}") from None
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            raise ApiFailure(400, "the address of the server or proxy is not a valid URL") from None
        except aiohttp.ConnectionTimeoutError:
            raise ApiFailure(UNREACHABLE, "the connection timed out") from None
        except TimeoutError:
            raise ApiFailure(SILENT, "") from None
        except aiohttp.ClientPayloadError:
            raise ApiFailure(GARBLED, "the answer broke off") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ApiFailure(UNREACHABLE, getattr(error, "strerror", None) or str(error)) from None

    def _proxy(self, url: str) -> str | None:
        # aiohttp's `trust_env` would look this up in a thread for every request, and send .netrc passwords too.
        if url not in self._proxies:
            parts, proxies = urlsplit(url), getproxies()
            direct = parts.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(parts.netloc)
            proxy = None if direct else proxies.get(parts.scheme) or proxies.get("all")
            self._proxies[url] = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        return self._proxies[url]


async def retrying(attempt: Callable[[], Awaitable[T]]) -> T:
    for pause in PAUSES:
        try:
            return await attempt()
        except ApiFailure as failure:
            wait = pause * random.uniform(0.75, 1.25) if failure.retry_after is None else failure.retry_after
            if not failure.passing or wait > LONGEST_PAUSE:
                raise
        await asyncio.sleep(wait)
    return await attempt()


async def _capped(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    while chunk := await response.content.readany():
        if (size := size + len(chunk)) > MAX_BYTES:
            raise ApiFailure(OVERSIZED, f"{MAX_BYTES // 2**20} MB")
        yield chunk


async def _failure(response: aiohttp.ClientResponse) -> ApiFailure:
    raw = b""
    while len(raw) < 65536 and (chunk := await response.content.readany()):
        raw += chunk
    body: Any = raw.decode(errors="replace").strip()
    with suppress(ValueError, RecursionError):
        body = json.loads(body)
    if not body or str(body).startswith("<"):
        body = f"HTTP {response.status} {response.reason}"
    return ApiFailure.reported(body, response.status, _retry_after(response.headers))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("Retry-After-Ms", 0.001), ("Retry-After", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["Retry-After"]).timestamp() - time.time())
    return None


class EventParser:
    """Goes by the bytes, since servers mislabel their content type."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._document: list[bytes] = []  # the lines of a value that spans several

    def feed(self, chunk: bytes) -> list[Any]:
        self._partial += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [event for line in lines for event in self._line(bytes(line))]

    def end(self) -> list[Any]:
        return self.feed(b"\n\n") + self._flush()

    def _line(self, line: bytes) -> list[Any]:
        line = line.removeprefix(b"\xef\xbb\xbf").strip()
        if not line:
            return self._flush()
        if line.startswith((b":", b"event:", b"id:", b"retry:")):
            return []
        if not (line := line.removeprefix(b"data:").lstrip()):
            return []
        if line == b"[DONE]":
            return [DONE]
        if not self._document:
            try:
                return [json.loads(line.decode(errors="replace"))]
            except (ValueError, RecursionError):
                pass
        self._document.append(line)
        return []

    def _flush(self) -> list[Any]:
        lines, self._document = self._document, []
        try:
            return [json.loads(b"\n".join(lines).decode(errors="replace"))] if lines else []
        except (ValueError, RecursionError):
            # Skipping it could drop a piece from the middle of a command.
            raise ApiFailure(GARBLED, "the answer is not in the API's format") from None
