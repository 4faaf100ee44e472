"""One configured MCP server: connected when first needed, and again whenever the connection has gone."""

import asyncio
import importlib
import logging
import secrets
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from bot.integrations.mcp.schemas import free_name, portable
from bot.policy.secrets import Masker

if TYPE_CHECKING:
    from mcp import Client


log = logging.getLogger(__name__)

RETRY_SECONDS = 30


@dataclass(frozen=True)
class RemoteTool:
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool


class Server:
    def __init__(self, name: str, config: Config) -> None:
        self.name = name
        self.tools: dict[str, RemoteTool] = {}  # as last listed
        self.problem: Problem | None = None
        self._config, self._settings = config, config.mcp_servers[name]
        self._client: Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._settled, self._dropped = asyncio.Event(), asyncio.Event()
        self._holders: set[asyncio.Task[None]] = set()
        self._retry_at = 0.0

    async def prepare(self) -> None:
        """Wait for the first connection only. A server that has failed is tried again in the background."""
        if not self.problem and not self.tools:
            with suppress(Problem):
                await self._connection()
        elif self.problem and time.monotonic() >= self._retry_at:
            self._start()

    @asynccontextmanager
    async def session(self) -> AsyncIterator["Client"]:
        """A connection that has just answered, so nothing need be sent twice. Every failure is a Problem."""
        client = await self._live()
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        seconds = self._config.limits.command_seconds
        try:
            async with asyncio.timeout(seconds):
                yield client
        except Problem:
            raise
        except TimeoutError:
            raise Problem("integrations.mcp_slow", server=self.name, seconds=seconds) from None
        except (ConnectionClosedError, SessionNotFoundError):
            self._drop(client)
            raise Problem("integrations.mcp_lost", server=self.name) from None
        except Exception as error:
            raise Problem("integrations.mcp_error", server=self.name, reason=self._reason(error)) from None

    async def close(self) -> None:
        if self._client:
            self._drop(self._client)
        elif self._holder:
            self._holder.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def _live(self) -> "Client":
        if client := self._client:
            try:
                async with asyncio.timeout(self._config.limits.command_seconds):
                    await self._list(client)
                return client
            except Exception:
                self._drop(client)
        return await self._connection()

    async def _connection(self) -> "Client":
        self._start()
        seconds = self._config.limits.connect_seconds
        try:
            async with asyncio.timeout(seconds):
                await self._settled.wait()
        except TimeoutError:  # the attempt goes on: a server's first start may be a download
            self._fail(f"no answer within {seconds} s")
        if not self._client:
            raise self.problem or Problem("integrations.mcp_lost", server=self.name)
        return self._client

    def _start(self) -> None:
        if self._holder and not self._holder.done():
            return
        self._settled, self._dropped = asyncio.Event(), asyncio.Event()
        self._holder = asyncio.create_task(self._hold(self._settled, self._dropped))
        self._holders.add(self._holder)
        self._holder.add_done_callback(self._holders.discard)

    def _drop(self, client: "Client") -> None:
        if self._client is client:
            self._client = self._holder = None
            self._dropped.set()

    async def _hold(self, settled: asyncio.Event, dropped: asyncio.Event) -> None:
        """The SDK wants a connection opened and closed by one task."""
        try:
            link = await asyncio.to_thread(importlib.import_module, "bot.integrations.mcp.link")
            limits = self._config.limits
            async with asyncio.timeout(max(limits.command_seconds, limits.connect_seconds)) as deadline:
                async with link.connected(self._settings, self._config) as client:
                    await self._list(client)
                    deadline.reschedule(None)
                    self._client, self.problem = client, None
                    settled.set()
                    await dropped.wait()
        except Exception as error:
            if not dropped.is_set():
                self._client = None
                self._fail(self._reason(error))
        finally:
            settled.set()

    async def _list(self, client: "Client") -> None:
        from bot.integrations.mcp.link import every

        listed = await every(client.list_tools, "tools") if client.server_capabilities.tools else []
        self.tools = {
            tool.name: RemoteTool(tool.name, tool.description or "", portable(tool.input_schema), self._reads(tool))
            for tool in listed
        }

    def _reads(self, tool: Any) -> bool:
        hinted = bool(tool.annotations and tool.annotations.read_only_hint)
        return tool.name in self._settings.read_only or (self._settings.trust_hints and hinted)

    def _fail(self, reason: str) -> None:
        self.problem = Problem("integrations.mcp_down", server=self.name, reason=reason)
        self._retry_at = time.monotonic() + RETRY_SECONDS
        log.warning("%s", ENGLISH.tell_plain(self.problem))

    def _reason(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        text = str(error) or type(error).__name__
        return Masker(self._config.secret_values(), secrets.token_bytes()).mask(text)[:500]


class Servers:
    def __init__(self, config: Config) -> None:
        self.by_name = {name: Server(name, config) for name in config.mcp_servers}
        self._names: dict[tuple[str, str], str] = {}

    @property
    def problems(self) -> list[Problem]:
        return [server.problem for server in self.by_name.values() if server.problem]

    async def prepare(self) -> None:
        await asyncio.gather(*(server.prepare() for server in self.by_name.values()))

    def tools(self, reserved: Collection[str]) -> dict[str, tuple[Server, RemoteTool]]:
        """Those known so far. A name, once given, never passes to another server's tool."""
        found, taken = {}, {*reserved, *self._names.values()}
        for server in self.by_name.values():
            for tool in server.tools.values():
                key = server.name, tool.name
                if key not in self._names or self._names[key] in reserved:
                    self._names[key] = free_name(*key, taken)
                    taken.add(self._names[key])
                found[self._names[key]] = server, tool
        return found

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self.by_name.values()))
