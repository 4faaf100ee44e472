"""Downloading one URL within limits, with every redirect checked."""

import asyncio
import socket
import zlib
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from bot.domain.problem import Problem
from bot.integrations.web.addresses import Guard, web_url

MOST_BYTES = 3_000_000  # before and after decompression
MOST_REDIRECTS = 8
HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; planbot)", "Accept-Encoding": "gzip"}


@dataclass(frozen=True)
class Download:
    url: URL  # after redirects
    status: int
    media_type: str
    charset: str | None
    body: bytes
    cut: bool


class _Pinned(AbstractResolver):
    """Answers with the addresses that were checked."""

    def __init__(self, addresses: list[str]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        families = {each: socket.AF_INET6 if ":" in each else socket.AF_INET for each in self._addresses}
        return [
            ResolveResult(hostname=host, host=each, port=port, family=kind, proto=0, flags=flags)
            for each, kind in families.items()
        ]

    async def close(self) -> None:
        """It holds nothing."""


async def download(address: str, guard: Guard, seconds: float) -> Download:
    url, cookies = web_url(address), aiohttp.CookieJar()
    try:
        async with asyncio.timeout(seconds):
            for _ in range(MOST_REDIRECTS + 1):
                found = await _get(url, guard, cookies)
                if isinstance(found, Download):
                    return found
                url = web_url(found, url)
    except TimeoutError:
        raise Problem("integrations.web_slow", host=url.host, seconds=seconds) from None
    except (aiohttp.ClientError, OSError, zlib.error) as error:
        raise Problem("integrations.unreachable", host=url.host, reason=str(error)[:300]) from None
    raise Problem("integrations.redirects", url=address, limit=MOST_REDIRECTS)


async def _get(url: URL, guard: Guard, cookies: aiohttp.CookieJar) -> Download | str:
    """The page, or where it redirects to."""
    connector = aiohttp.TCPConnector(resolver=_Pinned(await guard.addresses(url.raw_host or "", url.port or 0)))
    async with (
        aiohttp.ClientSession(connector=connector, cookie_jar=cookies, auto_decompress=False) as session,
        session.get(url, headers=HEADERS, allow_redirects=False) as response,
    ):
        if response.status in (301, 302, 303, 307, 308) and "Location" in response.headers:
            return response.headers["Location"]
        return Download(url, response.status, response.content_type, response.charset, *await read_body(response))


async def read_body(response: aiohttp.ClientResponse) -> tuple[bytes, bool]:
    """The start of the body, and whether there was more. The session must leave it compressed."""
    body = bytearray()
    while len(body) <= MOST_BYTES and (chunk := await response.content.read(65536)):
        body += chunk
    cut, data = len(body) > MOST_BYTES, bytes(body)
    if response.headers.get("Content-Encoding", "").strip().lower() in ("gzip", "x-gzip", "deflate"):
        data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, MOST_BYTES + 1)
    return data[:MOST_BYTES], cut or len(data) > MOST_BYTES
