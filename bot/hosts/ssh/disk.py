"""A host's files by the best means that it has: SFTP, else its shell, and `sudo -n` where the account is refused."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from bot.config.schema import HostConfig
from bot.domain.problem import Problem
from bot.hosts.files.disk import Access, Content, FileInfo
from bot.hosts.files.shell_disk import ShellDisk
from bot.hosts.host import ConnectionLost, NoShell
from bot.hosts.ssh.feed import feed
from bot.hosts.ssh.pool import Pool
from bot.hosts.ssh.shell import Shell

if TYPE_CHECKING:
    from bot.hosts.ssh.login import Login
    from bot.hosts.ssh.sftp import Sftp

T = TypeVar("T")
_MOST_UPLOADS = 8  # over SFTP, where each holds one of the host's threads


class _NoSftp(Problem):
    pass


class RemoteDisk:
    def __init__(self, pool: Pool, shell: Shell, host: HostConfig) -> None:
        self._pool, self._host = pool, host
        self._account_first = ShellDisk(shell.run, (False, True) if host.sudo else (False,), partial(feed, pool, shell))
        self._root_first = ShellDisk(shell.run, (True, False) if host.sudo else (False,))
        self._kept: tuple[Sftp, Login] | None = None
        self._has_sftp = True
        self._lock, self._turn = threading.Lock(), asyncio.Lock()
        self._uploads = asyncio.Semaphore(_MOST_UPLOADS)

    async def real_path(self, path: str) -> str:
        return await self._try(lambda sftp: sftp.real_path(path), lambda shell: shell.real_path(path))

    async def glance(self, path: str) -> FileInfo | None:
        return await self._try(lambda sftp: sftp.glance(path), lambda shell: shell.glance(path))

    async def describe(self, path: str) -> FileInfo:
        return await self._try(lambda sftp: sftp.describe(path), lambda shell: shell.describe(path))

    async def entries(self, path: str) -> list[FileInfo]:
        return await self._try(lambda sftp: sftp.entries(path), lambda shell: shell.entries(path))

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        where = path, offset, limit
        return await self._try(lambda sftp: sftp.read(*where), lambda shell: shell.read(*where))

    async def digest(self, found: FileInfo) -> str | None:
        with suppress(NoShell):
            return await self._account_first.digest(found)
        return None

    async def remove(self, found: FileInfo, keep: str = "") -> None:
        await self._try(lambda sftp: sftp.remove(found, keep), lambda shell: shell.remove(found, keep), changes=True)

    async def write(self, path: str, data: bytes | Content, like: Access | None, keep: str = "") -> None:
        """The shell comes first here: SFTP would lose ACLs and SELinux labels."""
        try:
            await self._account_first.write(path, data, like, keep)
        except NoShell:
            if isinstance(data, bytes):
                await self._over_sftp(lambda sftp: sftp.write(path, data, like), changes=True)
            else:
                async with self._uploads:
                    await self._upload(path, data, like, keep)

    async def identities(self, paths: list[str]) -> list[str] | None:
        """None on a host with no shell."""
        with suppress(PermissionError, NoShell):
            return await self._root_first.identities(paths)
        return None

    async def _try(
        self, by_sftp: Callable[["Sftp"], T], by_shell: Callable[[ShellDisk], Awaitable[T]], changes: bool = False
    ) -> T:
        try:
            if self._has_sftp:
                return await self._over_sftp(by_sftp, changes)
        except _NoSftp:
            if self._host.files_only:
                raise
            self._has_sftp = False
        except PermissionError:
            if self._host.sudo:
                with suppress(NoShell):
                    return await by_shell(self._root_first)
            raise
        return await by_shell(self._account_first)

    async def _over_sftp(self, work: Callable[["Sftp"], T], changes: bool) -> T:
        async with self._turn:  # callers wait here, not in threads
            try:
                return await self._pool.call(self._serve, work)
            except ConnectionLost:
                if changes:
                    raise
                return await self._pool.call(self._serve, work)

    async def _upload(self, path: str, content: Content, like: Access | None, keep: str) -> None:
        """On a channel of its own, since it takes long, and the source may be on this host."""
        loop, cancelled = asyncio.get_running_loop(), threading.Event()

        def pull() -> Iterator[bytes]:
            chunks = content.chunks()

            async def one() -> bytes | None:
                return await anext(chunks, None)

            while not cancelled.is_set() and (chunk := asyncio.run_coroutine_threadsafe(one(), loop).result()):
                yield chunk

        def work() -> None:
            sftp, _ = self._open()
            try:
                self._use(sftp, lambda sftp: sftp.upload(path, content, pull(), like, keep, cancelled))
            finally:
                with suppress(Exception):
                    sftp.channel.close()

        try:
            await self._pool.call(work)
        finally:
            cancelled.set()

    def _serve(self, work: Callable[["Sftp"], T]) -> T:
        with self._lock:  # a cancelled caller's thread may still be at work
            if not self._kept or self._kept[0].channel.closed or not self._kept[1].alive:
                self._kept = self._open()
            return self._use(self._kept[0], work)

    def _use(self, sftp: "Sftp", work: Callable[["Sftp"], T]) -> T:
        try:
            return work(sftp)
        except Problem:
            raise
        except Exception as error:
            answered = isinstance(error, OSError) and not isinstance(error, TimeoutError | ConnectionError)
            if answered and not sftp.channel.closed:
                raise
            with suppress(Exception):
                sftp.channel.close()
            raise ConnectionLost(self._pool.name) from error

    def _open(self) -> tuple["Sftp", "Login"]:
        from bot.hosts.ssh.sftp import Sftp

        try:
            channel, login = self._pool.channel(lambda channel: channel.invoke_subsystem("sftp"))
        except ConnectionRefusedError:
            raise _NoSftp("hosts.no_sftp", host=self._pool.name) from None
        channel.settimeout(2 * self._pool.seconds)
        try:
            return Sftp(channel), login
        except Exception:  # a missing server program, or start-up files that print
            with suppress(Exception):
                channel.close()
            if login.alive:
                raise _NoSftp("hosts.no_sftp", host=self._pool.name) from None
            raise ConnectionLost(self._pool.name) from None
