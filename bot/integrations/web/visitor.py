"""The bot's visits to the web, under one guard."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from bot.config.schema import Config
from bot.integrations.web import browser
from bot.integrations.web.fetch import download
from bot.integrations.web.guard import Guard, Resolver, system_resolver
from bot.integrations.web.readable import readable

FETCH_SECONDS = 30
SCREENSHOT_SECONDS = 60
REMEMBERED_PAGES = 4


@dataclass(frozen=True)
class Page:
    url: str
    status: int
    text: str


class Visitor:
    def __init__(self, config: Config, resolve: Resolver = system_resolver) -> None:
        self.seconds = min(FETCH_SECONDS, config.limits.command_seconds)
        self._config, self._guard = config, Guard(config.web.private_hosts, resolve)
        self._pages: dict[str, Page] = {}
        self._one_browser = asyncio.Lock()

    async def page(self, url: str, mask: Callable[[str], str], *, fresh: bool) -> Page:
        """Later parts of a long page come from the same download, so that they join up."""
        if not fresh and url in self._pages:
            return self._pages[url]
        found = await download(url, self._guard, self.seconds)
        page = Page(str(found.url), found.status, await asyncio.to_thread(lambda: mask(readable(found))))
        self._pages.pop(url, None)
        self._pages = dict([*self._pages.items(), (url, page)][-REMEMBERED_PAGES:])
        return page

    async def screenshot(self, url: str, *, whole: bool) -> browser.Shot:
        async with self._one_browser:
            seconds = min(SCREENSHOT_SECONDS, self._config.limits.command_seconds)
            return await browser.capture(url, whole, self._config, self._guard, seconds)
