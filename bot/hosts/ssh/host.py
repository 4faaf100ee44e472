"""A machine reached over SSH."""

from collections.abc import Callable

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.hosts.commands import Command, Outcome
from bot.hosts.files.disk import FileInfo
from bot.hosts.files.protection import Survey
from bot.hosts.host import Host, UnknownHostKey
from bot.hosts.ssh.disk import RemoteDisk
from bot.hosts.ssh.known_hosts import pin
from bot.hosts.ssh.own_machine import OwnMachine
from bot.hosts.ssh.pool import Pool
from bot.hosts.ssh.shell import Shell


class SshHost(Host):
    def __init__(self, name: str, config: Config, survey: Callable[[], Survey], share_keys: Callable[[], None]) -> None:
        self.name, self._pool = name, Pool(name, config, share_keys)
        self._shell = Shell(self._pool, config.hosts[name])
        self._disk = RemoteDisk(self._pool, self._shell, config.hosts[name])
        self._own_machine = OwnMachine(self._pool, self._disk, survey)

    async def fresh_login(self) -> None:
        await self._pool.call(lambda: self._pool.log_in().close())

    async def trust(self, fingerprint: str) -> None:
        try:
            await self.fresh_login()
        except UnknownHostKey as unknown:
            if unknown.fingerprint != fingerprint.strip():
                raise Problem("hosts.other_key", host=self.name, fingerprint=unknown.fingerprint) from None
            await self._pool.call(pin, self._pool.pinned, unknown.entry)
            await self._pool.call(self._pool.share_keys)

    async def close(self) -> None:
        self._shell.end_idle()
        await self._pool.close()

    def hold(self, purpose: str) -> None:
        self._pool.hold(purpose)

    def release(self, purpose: str) -> None:
        self._pool.release(purpose)

    async def _run(self, command: Command) -> Outcome:
        return await self._shell.run(command)

    async def _protected(self, paths: list[str], seen: FileInfo | None = None) -> set[str]:
        return await self._own_machine.protected(paths, seen)
