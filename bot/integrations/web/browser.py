"""A screenshot from a fresh Chromium whose only way out is the guarding proxy."""

import asyncio
import importlib
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from yarl import URL

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.hosts.commands import scrubbed_environment
from bot.integrations.web.addresses import Guard, web_url
from bot.integrations.web.proxy import GuardingProxy

if TYPE_CHECKING:
    from playwright.async_api import Page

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
