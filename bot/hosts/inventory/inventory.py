"""Every machine that the bot can reach, by name."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path

from bot.config.names import spellings
from bot.config.schema import Config, HostConfig
from bot.domain.host_names import host_ranges
from bot.domain.problem import Problem
from bot.hosts.files.hidden import HiddenPaths
from bot.hosts.files.protection import Survey
from bot.hosts.host import LOCAL, Host
from bot.hosts.local import LocalHost
from bot.hosts.machine import Machine
from bot.hosts.ssh.host import SshHost
from bot.hosts.ssh.openssh import named_keys
from bot.hosts.ssh.route import route_to

NAMES_ROOM = 600  # characters of an error


class Inventory:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._hosts: dict[str, SshHost] = {}
        self._spellings = spellings([*config.hosts, *config.groups])
        self._local = LocalHost(config, self._survey)
        self._hide = list(dict.fromkeys(str(each) for path in config.read_only.hide for each in (path, path.resolve())))
        # Both are for a bot that has a database.
        self.machine = Machine()
        self.share_keys: Callable[[], None] = lambda: None

    @property
    def names(self) -> tuple[str, ...]:
        """The SSH hosts."""
        return tuple(self._config.hosts)

    def add(self, name: str, host: HostConfig) -> None:
        self._config.add_host(name, host)
        self._spellings.setdefault(name.casefold(), []).append(name)
        vars(self).pop("protected", None)

    def get(self, name: str) -> Host:
        if (
            name not in self._config.hosts
            and name.strip().lower() in (LOCAL, "local", "localhost")
            and not self._alike(name)
        ):
            self.machine.require()
            return self._local
        return self._remote(name)

    def spelt(self, target: str) -> str:
        """A host, a group or a list of them, as the config writes them. An unknown name stays as it is."""
        names = [self._spelt(name.strip()) for name in target.split(",") if name.strip()]
        return ",".join(name or "local" for name in names) if names[1:] else "".join(names)

    def members(self, target: str) -> tuple[str, ...]:
        """The hosts that a host, a group or a list of them stands for: each once, in rollout order."""
        seen: dict[str, None] = {}
        waiting = [each for each in reversed(target.split(",")) if each.strip() or not target]
        while waiting:
            if (name := self._spelt(waiting.pop().strip())) not in seen:
                seen[name] = None
                waiting += reversed(self._config.groups.get(name, ()))
        return tuple(name for name in seen if name not in self._config.groups)

    def is_group(self, target: str) -> bool:
        """Whether it names a group or a list, however many hosts that has today."""
        return "," in target or self._spelt(target) in self._config.groups

    @cached_property
    def protected(self) -> tuple[Path, ...]:
        """What no file tool and no read-only command may reach. Not all of it need exist."""
        config = self._config
        paths = [config.state_dir, *config.read_only.hide, *_private_keys(Path.home() / ".ssh")]
        paths += config.inventory_files
        if config.file:
            paths += [config.file, config.file.with_name(".env")]
        for file in {host.ssh_config for host in config.hosts.values()}:
            paths += filter(os.path.isfile, named_keys(file))
        for name, host in config.hosts.items():
            paths += filter(None, [host.key_file, host.known_hosts, host.ssh_config])
            with suppress(Problem):  # it is reported when the host is used
                for hop in route_to(name, config):
                    paths += filter(os.path.isfile, (*hop.key_files, *hop.known_hosts))
        # A key may be named by its public half or its certificate.
        halves = (str(path).removesuffix(".pub").removesuffix("-cert") for path in paths if path.suffix == ".pub")
        paths += list(map(Path, halves))
        return tuple(dict.fromkeys(path.resolve() for path in dict.fromkeys(paths)))

    async def trust(self, name: str, fingerprint: str) -> None:
        """Pin the key that an owner was shown, if the host still presents it."""
        await self._remote(name).trust(fingerprint)

    async def fresh_login(self, name: str) -> None:
        """Prove that a new connection can log in. Those in use are left alone."""
        await self._remote(name).fresh_login()

    @asynccontextmanager
    async def visit(self, name: str) -> AsyncIterator[Host]:
        """The host, just reached on a connection that lasts only for the block."""
        host = self._hiding(SshHost(name, self._config, self._survey, self.share_keys)) if name else self._local
        try:
            await host.resolve("/")
            yield host
        finally:
            await host.close()

    async def close(self) -> None:
        for host in list(self._hosts.values()):
            await host.close()

    def _survey(self) -> Survey:
        """It blocks: the first time, it reads files for every host."""
        return Survey(self.protected)

    def _spelt(self, name: str) -> str:
        if name in self._config.hosts or name in self._config.groups:
            return name
        if len(alike := self._alike(name)) == 1:
            return alike[0]
        return LOCAL if not alike and name.strip().lower() in (LOCAL, "local", "localhost") else name

    def _alike(self, name: str) -> list[str]:
        return self._spellings.get(name.strip().casefold(), [])

    def _remote(self, name: str) -> SshHost:
        if name not in self._config.hosts:
            if not self.names:
                raise Problem("hosts.none", host=name)
            if self.is_group(name):
                raise Problem("hosts.is_group", host=name[:NAMES_ROOM])
            if len(alike := self._alike(name)) != 1:
                known = (host_ranges(names, NAMES_ROOM) for names in (self.names, self._config.groups) if names)
                raise Problem("hosts.unknown", host=name, names="; ".join(known))
            name = alike[0]
        if name not in self._hosts:
            self._hosts[name] = SshHost(name, self._config, self._survey, self.share_keys)
        return self._hiding(self._hosts[name])

    def _hiding(self, host: SshHost) -> SshHost:
        """Anew each time that a host is handed out, since a link there may have changed."""
        host.hidden = HiddenPaths(self._hide)
        return host


def _private_keys(folder: Path) -> list[Path]:
    keys = []
    with suppress(OSError):
        for path in filter(os.path.isfile, folder.rglob("*")):
            with suppress(OSError), path.open("rb") as file:
                start = file.read(2000)
                if b"PRIVATE KEY" in start or start.startswith(b"PuTTY-User-Key-File"):
                    keys.append(path)
    return keys
