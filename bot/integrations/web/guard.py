"""Turning a host into addresses that may be connected to. Callers use these, and never look the name up again."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address

from bot.domain.problem import Problem
from bot.integrations.web.addresses import is_allowed, literal

Resolver = Callable[[str], Awaitable[Sequence[str]]]


async def system_resolver(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


@dataclass(frozen=True)
class Guard:
    private_hosts: Sequence[str]
    resolve: Resolver

    async def addresses(self, host: str, port: int) -> list[str]:
        try:
            found = [spelt] if (spelt := literal(host)) else [ip_address(each) for each in await self.resolve(host)]
        except (OSError, ValueError):
            found = []
        if not found:
            raise Problem("integrations.unknown_name", host=host)
        if not (allowed := [str(each) for each in found if is_allowed(host, each, port, self.private_hosts)]):
            raise Problem("integrations.private_address", host=host)
        return allowed
