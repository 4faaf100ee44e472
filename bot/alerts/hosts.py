"""Which configured host an alert's labels mean, and which hosts are related to it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from bot.config.schema import Config

_CATCH_ALL = ("all", "ungrouped")  # Ansible's, which say nothing about a host
_OWN_MACHINE = re.compile(r"localhost|127\..*|::1")  # the monitor's, which may be any
_NUMERIC = re.compile(r"[\d.]+|.*:.*")


class HostMap:
    def __init__(self, config: Config) -> None:
        self.hosts, self._labels = config.hosts, config.alerts.host_labels
        by_name, by_address, by_first_part = (defaultdict[str, set[str]](set) for _ in range(3))
        for name, host in config.hosts.items():
            by_name[name.casefold()].add(name)
            by_first_part[_first_part(name.casefold())].add(name)
            if (address := (host.address or "").casefold()) and not _OWN_MACHINE.fullmatch(address):
                by_address[address].add(name)
                by_first_part[_first_part(address)].add(name)
        self._by_name, self._by_address, self._by_first_part = by_name, by_address, by_first_part
        self._groups = defaultdict[str, list[set[str]]](list)
        for group, members in config.groups.items():
            own = {name for member in members for name in by_name.get(member.strip().casefold(), ())}
            for name in own if group.casefold() not in _CATCH_ALL else ():
                self._groups[name].append(own)

    def find(self, labels: Mapping[str, str]) -> str:
        """It is "" if no label names exactly one host."""
        given = {name.casefold(): value for name, value in labels.items()}
        values = filter(None, (given.get(label.casefold()) for label in self._labels))
        return next(filter(None, map(self._named, values)), "")

    def related(self, hosts: Iterable[str]) -> set[str]:
        """Themselves, and the hosts that a group lists beside them."""
        return {other for name in hosts for group in ({name}, *self._groups.get(name, ())) for other in group}

    def _named(self, value: str) -> str:
        name = value.strip().casefold()
        if name not in self._by_address:
            with suppress(ValueError):
                name = (urlsplit(name if "//" in name else f"//{name}").hostname or name).removesuffix(".")
        # A short name and a full one may meet, but web1.test and web1.example are different hosts.
        readings = self._by_name.get(name), self._by_address.get(name), self._by_name.get(_first_part(name))
        found = next(filter(None, readings), self._by_first_part.get(name, set()))
        return next(iter(found)) if len(found) == 1 else ""


def _first_part(name: str) -> str:
    return name if _NUMERIC.fullmatch(name) else name.partition(".")[0]
