"""Every configured MCP server, and the names that their tools go by."""

import asyncio
from collections.abc import Collection

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.integrations.mcp.schemas import free_name
from bot.integrations.mcp.server import RemoteTool, Server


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
