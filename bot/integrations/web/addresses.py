"""Which addresses a model may reach. Callers connect to those that the guard gives, and never look a name up again."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from bot.domain.problem import Problem

Address = IPv4Address | IPv6Address

LONGEST_URL = 8000

_GLOBAL_UNICAST = ip_network("2000::/3")  # leaves out the mapped, compatible and NAT64 forms of IPv4
# What some Python versions call global: protocol assignments, tunnels to IPv4, documentation, and Azure's host agent.
_SPECIAL = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20"))
)


def web_url(text: str, base: URL | None = None) -> URL:
    """With any numeric host in its usual spelling, so that no later parser can read it another way."""
    with suppress(ValueError):
        url = base.join(URL(text.strip())) if base else URL(text.strip())
        plain = url.raw_host and re.fullmatch(r"[\w.:-]+", url.raw_host) and not (url.user or url.password)
        if url.scheme in ("http", "https") and plain and url.port and len(text) <= LONGEST_URL:
            address = literal(url.raw_host or "")
            return url.with_host(str(address)) if address else url
    raise Problem("integrations.bad_url", url=text[:200], limit=LONGEST_URL)


def literal(host: str) -> Address | None:
    """The address that a host spells, also as `2130706433`, `0x7f.1` or `0177.0.0.1`."""
    with suppress(ValueError):
        return ip_address(host.strip("[]"))
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host.removesuffix(".")))
    return None


def is_public(address: Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in network for network in _SPECIAL)


def is_allowed(host: str, address: Address, port: int, private_hosts: Iterable[str]) -> bool:
    return is_public(address) or any(_covers(entry, host, address, port) for entry in private_hosts)


def _covers(entry: str, host: str, address: Address, port: int) -> bool:
    """An entry is a name, a pattern such as `*.lan`, an address or a network, with or without a port."""
    entry = re.sub(r"^https?://|/$", "", entry.strip().lower())
    if found := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", entry):
        if int(found[2]) != port:
            return False
        entry = found[1]
    try:
        return address in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        # `10.*` must not admit the name `10.example.com`, which anyone can point anywhere.
        subject = str(address) if re.fullmatch(r"[\d.*]+", entry) else host.lower().removesuffix(".")
        return fnmatchcase(subject, entry.removesuffix("."))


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
