"""Web search through the owner's SearXNG, or Brave's API."""

import html
import json
import re
from dataclasses import dataclass

import aiohttp

from bot.config.schema import Web
from bot.domain.problem import Problem
from bot.integrations.web.fetch import HEADERS, read_body

MOST_RESULTS = 8


@dataclass(frozen=True)
class _Service:
    name: str
    setting: str
    url: str
    parameters: dict[str, str]
    headers: dict[str, str]


async def search(query: str, settings: Web, seconds: float) -> str:
    """With both configured, Brave stands in when SearXNG fails."""
    *preferred, last = _services(settings)
    for service in preferred:
        try:
            return await _ask(service, query, seconds)
        except Problem:
            continue
    return await _ask(last, query, seconds)


def _services(settings: Web) -> list[_Service]:
    services = []
    if settings.searxng_url:
        url = f"{settings.searxng_url.rstrip('/').removesuffix('/search')}/search"
        services.append(_Service("SearXNG", "web.searxng_url", url, {"format": "json"}, {}))
    if settings.brave_api_key:
        url = f"{settings.brave_url.rstrip('/')}/res/v1/web/search"
        headers = {"X-Subscription-Token": settings.brave_api_key, "Accept": "application/json"}
        services.append(_Service("Brave", "web.brave_api_key", url, {"count": str(MOST_RESULTS)}, headers))
    return services


async def _ask(service: _Service, query: str, seconds: float) -> str:
    parameters, headers = {"q": query, **service.parameters}, HEADERS | service.headers
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(seconds), auto_decompress=False) as session,
            # A redirect would carry the key to another host.
            session.get(service.url, params=parameters, headers=headers, allow_redirects=False) as response,
        ):
            if (status := response.status) != 200:
                raise Problem(
                    "integrations.search_refused", service=service.name, status=status, setting=service.setting
                )
            return _listing((await read_body(response))[0])
    except TimeoutError:
        raise Problem("integrations.web_slow", host=service.name, seconds=seconds) from None
    except (aiohttp.ClientError, ValueError, LookupError, TypeError, AttributeError) as error:
        reason = f"{type(error).__name__}: {error}"[:300]
        raise Problem("integrations.unreachable", host=service.name, reason=reason) from None


def _listing(body: bytes) -> str:
    answer = json.loads(body)
    results = [each for each in (answer.get("web") or answer).get("results", []) if each.get("url")]
    entries = [
        f"{_plain(each.get('title'))}\n{each['url']}\n{_plain(each.get('content') or each.get('description'))}".strip()
        for each in results[:MOST_RESULTS]
    ]
    return "\n\n".join(entries) or "No results."


def _plain(text: str | None) -> str:
    return " ".join(html.unescape(re.sub(r"</?(strong|b|em)>", "", text or "")).split())[:500]
