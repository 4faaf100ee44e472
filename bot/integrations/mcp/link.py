"""One connection to an MCP server. Importing this loads the SDK, which is slow."""

import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from bot.config.schema import Config, McpServer
from bot.hosts.commands import scrubbed_environment

MOST_ITEMS = 500
MOST_PAGES = 50


@asynccontextmanager
async def connected(settings: McpServer, config: Config) -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        # Kept off the bot's own terminal. When a server won't start, its last line says why.
        complaints = stack.enter_context(tempfile.TemporaryFile("a+", errors="replace"))  # noqa: SIM115
        if settings.url:
            timeout = httpx2.Timeout(config.limits.connect_seconds, read=None)
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=settings.headers, timeout=timeout))
            transport = streamable_http_client(settings.url, http_client=http, keep_open_on_network_error=True)
        else:
            transport = stdio_client(_process(settings, config), complaints)
        try:
            client = await stack.enter_async_context(Client(transport, cache=None))
        except Exception as error:
            complaints.seek(0)
            raise ConnectionError(complaints.read(100_000).strip().rpartition("\n")[2] or _cause(error)) from None
        yield client


def _process(settings: McpServer, config: Config) -> StdioServerParameters:
    return StdioServerParameters(
        command=settings.command or "",
        args=list(settings.args),
        env={**scrubbed_environment(config), **settings.env},
        # Not the workspace: `python -m` and `npx` would run files that the model can write.
        cwd=config.file.parent if config.file else None,
    )


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(str(error.__cause__ or "").split()) or str(error) or type(error).__name__


async def every(list_page: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    items: list[Any] = []
    cursor = None
    for _ in range(MOST_PAGES):
        page = await list_page(cursor=cursor)
        items += getattr(page, field)
        if not (cursor := page.next_cursor) or len(items) >= MOST_ITEMS:
            break
    return items[:MOST_ITEMS]
