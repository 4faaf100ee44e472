"""A host's connections: opened on demand, reused, and replaced when they die."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.hosts.commands import scrubbed_environment
from bot.hosts.ssh.route import route_to

if TYPE_CHECKING:
    from paramiko import Channel

    from bot.hosts.ssh.login import Login

T = TypeVar("T")
MOST_COMMANDS = 24  # at once, on one host


class Pool:
    def __init__(self, name: str, config: Config, share_keys: Callable[[], None]) -> None:
        self.name, self._config, self.share_keys = name, config, share_keys
        self.seconds = config.limits.connect_seconds
        self.pinned = config.state_dir / "known_hosts"
        self.latest: Login | None = None
        self._logins: list[Login] = []
        self._opening: set[Login] = set()
        self._lock = threading.Lock()
        self._failure: tuple[float, Problem] | None = None

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        """Of its own, so that a host that hangs holds up neither the other hosts nor the bot."""
        return ThreadPoolExecutor(2 * MOST_COMMANDS + 8, f"ssh-{self.name}")

    async def call(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def start(self, work: Callable[[], T]) -> Future[T]:
        return self._threads.submit(work)

    def channel(self, start: Callable[["Channel"], None]) -> tuple["Channel", "Login"]:
        """Blocks. Past the server's MaxSessions it opens another connection, so that nothing waits for a slot."""
        asked = time.monotonic()
        with self._lock:  # paramiko keeps one failure a connection, so sessions are opened one at a time
            if self._failure and self._failure[0] > asked:
                raise self._failure[1]  # those who queued behind a failed attempt share its answer
            self._logins = [login for login in self._logins if login.alive]
            for login in self._logins:
                if channel := login.channel(start):
                    return channel, login
            try:
                self.latest = login = self.log_in()
            except Problem as problem:
                self._failure = time.monotonic(), problem
                raise
            self._logins.append(login)
            if channel := login.channel(start):
                return channel, login
            login.close()
            raise ConnectionRefusedError

    def log_in(self) -> "Login":
        """Blocks. The connection is the caller's to close."""
        from bot.hosts.ssh.login import Login

        self.share_keys()
        login = Login(self.name, self.pinned, self.seconds)
        self._opening.add(login)
        try:
            login.open(route_to(self.name, self._config), scrubbed_environment(self._config))
        finally:
            self._opening.discard(login)
        return login

    def close(self) -> None:
        for login in [*self._logins, *self._opening]:
            login.close()
        vars(self).pop("_threads", None)  # they end once nothing refers to them
