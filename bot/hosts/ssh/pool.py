"""A host's connections: opened on demand, reused, replaced when they die, and closed when idle."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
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
IDLE_SECONDS = 300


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
        self._users: set[object] = set()
        self._released_at = 0.0
        self._idle_check: asyncio.TimerHandle | None = None

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        """Of its own, so that a host that hangs holds up neither the other hosts nor the bot."""
        return ThreadPoolExecutor(2 * MOST_COMMANDS + 8, f"ssh-{self.name}")

    async def call(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.wrap_future(self.start(work, *arguments))

    def start(self, work: Callable[..., T], *arguments: object) -> Future[T]:
        self.hold(future := self._threads.submit(work, *arguments))  # the thread may outlast a cancelled caller
        future.add_done_callback(self.release)
        return future

    def hold(self, user: object) -> None:
        """Until `release`, the host does not count as idle."""
        self._users.add(user)
        self._idle_check = self._idle_check or asyncio.get_running_loop().call_later(IDLE_SECONDS, self._close_if_idle)

    def release(self, user: object) -> None:
        """Any thread may call it."""
        self._released_at = time.monotonic()
        self._users.discard(user)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.hold(user := object())
        try:
            yield
        finally:
            self.release(user)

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

    async def close(self) -> None:
        await self.call(self._close_logins)
        if not self._users:
            self._drop_threads_and_timer()

    def _close_logins(self) -> None:
        for login in [*self._logins, *self._opening]:
            login.close()

    def _close_if_idle(self) -> None:
        """On the event loop, where every use begins: the next finds these connections dead, and opens another."""
        left = IDLE_SECONDS if self._users else self._released_at + IDLE_SECONDS - time.monotonic()
        if left > 0:
            self._idle_check = asyncio.get_running_loop().call_later(left, self._close_if_idle)
            return
        for login in self._logins:
            login.close_soon()
        self._drop_threads_and_timer()

    def _drop_threads_and_timer(self) -> None:
        if self._idle_check:
            self._idle_check.cancel()
        self._idle_check = None
        vars(self).pop("_threads", None)  # they end once nothing refers to them
