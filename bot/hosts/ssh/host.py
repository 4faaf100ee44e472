"""A machine reached over SSH."""

import posixpath
from collections.abc import Callable, Mapping

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.hosts.commands import Capture, check_command
from bot.hosts.files.guarded import GuardedFiles
from bot.hosts.files.protection import Protection
from bot.hosts.host import Outcome, UnknownHostKey
from bot.hosts.ssh.disk import RemoteDisk
from bot.hosts.ssh.known_hosts import pin
from bot.hosts.ssh.own_machine import OwnMachine
from bot.hosts.ssh.pool import Pool
from bot.hosts.ssh.shell import Shell


class SshHost(GuardedFiles):
    _disk: RemoteDisk

    def __init__(self, name: str, config: Config, protection: Protection) -> None:
        host = config.hosts[name]
        self.name, self.files_only = name, host.files_only
        self._pool = Pool(name, config)
        self._shell = Shell(self._pool, host.sudo)
        self._disk = RemoteDisk(self._pool, self._shell, host)
        self._own_machine = OwnMachine(self._pool, self._disk, protection)
        self._home = ""

    async def run(
        self,
        command: str,
        *,
        seconds: float,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        keep: int = 64_000,
        sink: Callable[[bytes], None] | None = None,
    ) -> Outcome:
        if self.files_only:
            raise Problem("hosts.files_only", host=self.name)
        check_command(command, env or {})
        return await self._shell.run(command, seconds, stdin, env or {}, Capture(keep, sink))

    async def fresh_login(self) -> None:
        await self._pool.call(lambda: self._pool.log_in().close())

    async def trust(self, fingerprint: str) -> None:
        try:
            await self.fresh_login()
        except UnknownHostKey as unknown:
            if unknown.fingerprint != fingerprint.strip():
                raise Problem("hosts.other_key", host=self.name, fingerprint=unknown.fingerprint) from None
            await self._pool.call(pin, self._pool.pinned, unknown.entry)

    async def close(self) -> None:
        await self._pool.call(self._pool.close)

    async def _absolute(self, path: str) -> str:
        self._home = self._home or await self._disk.start_folder()
        return posixpath.join(self._home, path[2:].lstrip("/") if path == "~" or path.startswith("~/") else path)

    async def _protected(self, paths: list[str]) -> set[str]:
        return await self._own_machine.protected(paths)
