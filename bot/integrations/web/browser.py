"""A screenshot from a fresh Chromium, and the guarding SOCKS proxy that is its only way out."""

import asyncio
import importlib
import os
import shutil
from asyncio import StreamReader, StreamWriter
from contextlib import closing, suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import TYPE_CHECKING, Self

from yarl import URL

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.domain.waiting import cancel
from bot.hosts.commands import scrubbed_environment
from bot.integrations.web.addresses import Guard, web_url

if TYPE_CHECKING:
    from playwright.async_api import Page


MOST_BYTES = 100_000_000  # over all connections
CONNECT_SECONDS = 5  # for each of a host's addresses

_NO_LOGIN = b"\x05\x00"
_CONNECTED, _REFUSED = (b"\x05" + code + b"\x00\x01" + bytes(6) for code in (b"\x00", b"\x02"))
_CONNECT, _NAME, _ADDRESS_BYTES = 1, 3, {1: 4, 4: 16}
WIDTH, HEIGHT, TALLEST = 1280, 800, 4000
SETTLING_SECONDS = 5

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_SWITCHES = (
    "--disable-background-networking",
    "--disable-component-update",
    # A SOCKS proxy carries neither of these, as they use UDP.
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
)


class GuardingProxy:
    def __init__(self, guard: Guard) -> None:
        self.refusals: dict[str, Problem] = {}  # by host
        self._guard, self._allowance = guard, MOST_BYTES
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await cancel(*self._tasks)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        self._tasks.add(task := asyncio.create_task(self._serve(reader, writer)))
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError):
            host, port = await _destination(reader, writer)
            try:
                far_reader, far_writer = await self._connect(host, port)
            except Problem as problem:
                self.refusals[host] = problem
                writer.write(_REFUSED)
                return
            with closing(far_writer):
                writer.write(_CONNECTED)
                await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _connect(self, host: str, port: int) -> tuple[StreamReader, StreamWriter]:
        reason = ""
        for address in await self._guard.addresses(host, port):
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    return await asyncio.open_connection(address, port)
            except OSError as error:
                reason = str(error) or type(error).__name__
        raise Problem("integrations.unreachable", host=host, reason=reason)

    async def _copy(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            while self._allowance > 0 and (data := await reader.read(65536)):
                self._allowance -= len(data)
                writer.write(data)
                await writer.drain()


async def _destination(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(_NO_LOGIN)
    version, command, _, kind = await reader.readexactly(4)
    if version != 5 or command != _CONNECT or kind not in (_NAME, *_ADDRESS_BYTES):
        raise ValueError("not a SOCKS5 connection request")
    if kind == _NAME:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode("ascii")
    else:
        host = str(ip_address(await reader.readexactly(_ADDRESS_BYTES[kind])))
    return host, int.from_bytes(await reader.readexactly(2))


@dataclass(frozen=True)
class Shot:
    jpeg: bytes
    caption: str


async def capture(address: str, whole: bool, config: Config, guard: Guard, seconds: float) -> Shot:
    url = web_url(address)
    program = config.web.chromium or next(filter(None, map(shutil.which, _PROGRAMS)), None)
    try:
        api = await asyncio.to_thread(importlib.import_module, "playwright.async_api")
    except ImportError:
        raise Problem("integrations.no_browser") from None
    if not program or not shutil.which(program):
        raise Problem("integrations.no_browser")
    async with GuardingProxy(guard) as proxy, api.async_playwright() as playwright:
        try:
            async with asyncio.timeout(seconds):
                browser = await playwright.chromium.launch(
                    executable_path=program,
                    args=_SWITCHES,
                    env=scrubbed_environment(config),
                    proxy={"server": proxy.url, "bypass": "<-loopback>"},  # or loopback and link-local go direct
                    chromium_sandbox=os.geteuid() != 0,  # Chromium refuses to start it as root
                )
                page = await browser.new_page(viewport={"width": WIDTH, "height": HEIGHT}, accept_downloads=False)
                return await _shoot(page, url, whole, proxy)
        except TimeoutError:
            raise Problem("integrations.web_slow", host=url.host, seconds=seconds) from None
        except api.Error as error:
            raise Problem("integrations.browser_failed", url=address, reason=error.message.split("\n")[0]) from None


async def _shoot(page: "Page", url: URL, whole: bool, proxy: GuardingProxy) -> Shot:
    from playwright.async_api import Error

    asked: list[str] = []
    page.on("request", lambda request: asked.append(request.url))

    def refused() -> dict[str, Problem]:
        """Of this page's requests only: Chromium makes a few of its own."""
        hosts = [URL(each).raw_host or "" for each in asked if each.startswith("http")]
        return {host: proxy.refusals[host] for host in hosts if host in proxy.refusals}

    try:
        response = await page.goto(str(url), wait_until="domcontentloaded", timeout=0)
    except Error as error:
        raise next(iter(refused().values()), error) from None
    with suppress(Error):  # some pages never go quiet
        await page.wait_for_load_state("networkidle", timeout=SETTLING_SECONDS * 1000)
    jpeg = await page.screenshot(type="jpeg", full_page=whole, clip={"x": 0, "y": 0, "width": WIDTH, "height": TALLEST})
    caption = f"{(await page.title())[:200]}\n{page.url[:500]} (HTTP {response.status if response else 200})"
    if blocked := list(refused())[:10]:
        caption += f"\n[Not loaded, being private or out of reach: {', '.join(blocked)}]"
    return Shot(jpeg, caption.strip())
