"""While commands follow each other closely, the next one's channel and login shell are started ahead."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias

from bot.hosts.ssh.pool import Pool

if TYPE_CHECKING:
    from paramiko import Channel

    from bot.hosts.ssh.login import Login


Opening: TypeAlias = "Future[tuple[Channel, Login] | None]"

# Opening a channel also proves that the connection lives, and that proof must not grow old.
CLOSE_SECONDS = 0.25


class Spare:
    def __init__(self, pool: Pool, start: Callable[["Channel"], None]) -> None:
        self._pool, self._start = pool, start
        self._opening: Opening | None = None
        self._last = 0.0

    def take(self) -> "Opening | None":
        opening, self._opening = self._opening, None
        return opening

    def refill(self) -> None:
        in_a_row, self._last = time.monotonic() - self._last < CLOSE_SECONDS, time.monotonic()
        if in_a_row and not self._opening:
            self._opening = self._pool.start(lambda: self._pool.open_channel(self._start))
            asyncio.get_running_loop().call_later(CLOSE_SECONDS, self._expire, self._opening)

    def _expire(self, opening: Opening) -> None:
        def close() -> None:
            with suppress(Exception):
                if opened := opening.result():
                    opened[0].close()

        if opening is self._opening:
            self._opening = None
            self._pool.start(close)
