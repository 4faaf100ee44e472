"""The bot's visits to the web, under one guard, and their results as text for a model."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.domain.text import decode_text
from bot.integrations.web import browser
from bot.integrations.web.addresses import Guard, Resolver, system_resolver
from bot.integrations.web.fetch import MOST_BYTES, Download, download

FETCH_SECONDS = 30
SCREENSHOT_SECONDS = 60
REMEMBERED_PAGES = 4
_HTML = ("text/html", "application/xhtml+xml")
_UNLABELLED = "application/octet-stream"
_BINARY = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip|gzip)")
_META_CHARSET = re.compile(rb"""<meta[^>]{0,200}charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)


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


def readable(page: Download) -> str:
    text = _decode(page)
    if _BINARY.match(page.media_type) or "\0" in text[:4096]:
        raise Problem("integrations.not_text", url=str(page.url), kind=page.media_type)
    looks_like_html = re.match(r"\s*<(!doctype html|html)", text, re.IGNORECASE)
    if page.media_type in _HTML or (page.media_type == _UNLABELLED and looks_like_html):
        text = _article(text, str(page.url))
    return f"{text}\n[The rest is over the limit of {MOST_BYTES:,} bytes.]" if page.cut else text


def _decode(page: Download) -> str:
    declared = _META_CHARSET.search(page.body[:4096]) if page.media_type in _HTML else None
    return decode_text(page.body, "replace", page.charset or (declared[1].decode() if declared else ""))


def _article(html: str, url: str) -> str:
    import trafilatura

    if not re.search("<html", html, re.IGNORECASE):  # the library takes no fragments
        html = f"<html><body>{html}</body></html>"
    text = trafilatura.extract(html, url=url, output_format="markdown", include_links=True, favor_recall=True)
    return text or trafilatura.html2txt(html) or "[No text. The page may need JavaScript.]"
