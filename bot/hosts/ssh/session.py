"""One script on one channel, and the spare channel that is opened ahead of it.

The login shell sees one fixed line that every shell reads alike. The command and its variables follow on standard
input: no variable shows in a process list, and nothing can have started before that input is sent.
"""

import asyncio
import secrets
import select
import shlex
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias

from bot.hosts.commands import Capture
from bot.hosts.host import ConnectionLost, NoShell
from bot.hosts.ssh.pool import Pool

if TYPE_CHECKING:
    from paramiko import Channel

    from bot.hosts.ssh.login import Login


Opening: TypeAlias = "Future[tuple[Channel, Login] | None]"

# Opening a channel also proves that the connection lives, and that proof must not grow old.
CLOSE_SECONDS = 0.25
# A fresh IFS ends in a newline, which lets one line carry a script of many.
_READER = """exec sh -c '_nl=${IFS#??}; read -r _s && eval "$_s"'"""
_LINGER_SECONDS = 2.0  # a service started in the background may hold the output open for ever
_BATCH = 1 << 20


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


def quote(text: str) -> str:
    return shlex.quote(text).replace("\n", "'\"$_nl\"'")


def start_reader(channel: "Channel") -> None:
    channel.exec_command(_READER)


class Session:
    """`open`, `exchange` and `close` block."""

    _channel: "Channel | None" = None
    _login: "Login"

    def __init__(self, pool: Pool, script: str, stdin: bytes) -> None:
        self._pool, self._lock = pool, threading.Lock()
        # The mark tells the command's output from what the account's start-up files print.
        self._mark = secrets.token_hex(8).encode()
        line = (
            f'cd; unset OLDPWD; echo "{self._mark.decode()}$$"; echo "{self._mark.decode()}$$" >&2; {script}; exit $?\n'
        )
        self._unsent = memoryview(line.encode(errors="surrogateescape") + stdin)
        self._before: dict[bool, bytes] = {False: b"", True: b""}  # the streams whose mark is still to come
        self._received: list[tuple[bytes, bool]] = []
        self._exited = self._heard = 0.0
        self.leader = 0
        self.exit_code: int | None = None
        self.opened = self.sent = self.finished = self.lost = self.abandoned = False

    @property
    def noise(self) -> str:
        return b" ".join(self._before.values()).decode(errors="replace").strip()[-200:]

    def open(self, spare: "Opening | None" = None) -> None:
        try:
            ready = spare and spare.result()
            usable = ready and ready[1].alive and not ready[0].closed
            self._channel, self._login = ready if ready and usable else self._pool.channel(start_reader)
        except ConnectionRefusedError:
            raise NoShell("hosts.no_shell", host=self._pool.name, reason="session refused") from None
        self.opened = True
        if self.abandoned:
            self.close()

    def deliver(self, capture: Capture) -> None:
        while self._received:
            data, error = self._received.pop(0)
            capture.add(data, error=error)

    def exchange(self) -> None:
        """Send what fits, wait a moment, and take what came on both streams."""
        with self._lock:
            assert self._channel
            channel = self._channel
            self._send(channel)
            if channel.eof_received or channel.closed:
                channel.status_event.wait(0.05)
            else:
                waiting = select.poll()
                waiting.register(channel.fileno(), select.POLLIN)
                waiting.poll(2 if self._unsent else 50)
            ended, exited = channel.eof_received or channel.closed, channel.exit_status_ready()
            self._receive(channel)
            if exited:
                self._conclude(channel, bool(ended))

    def close(self) -> None:
        if self._channel:
            with suppress(Exception), self._lock:
                self._channel.close()

    def close_soon(self) -> None:
        self._pool.start(self.close)

    def _send(self, channel: "Channel") -> None:
        with suppress(OSError, EOFError):  # it need not read its input; a lost connection shows in `_conclude`
            while self._unsent and channel.send_ready() and not self.abandoned:
                self.sent = True
                count = channel.send(bytes(self._unsent[:32_000]))
                self._unsent = self._unsent[count or len(self._unsent) :]
                if not self._unsent:
                    channel.shutdown_write()

    def _receive(self, channel: "Channel") -> None:
        from bot.hosts.ssh.login import FAILURES

        try:
            if channel.recv_ready():
                self._take(channel.recv(_BATCH), error=False)
            if channel.recv_stderr_ready():
                self._take(channel.recv_stderr(_BATCH), error=True)
        except FAILURES:  # reading also sends, to open the window again
            self.lost = True
            raise ConnectionLost(self._pool.name) from None

    def _take(self, data: bytes, error: bool) -> None:
        self._heard = time.monotonic()
        if error in self._before:
            seen = self._before[error] + data
            leader, newline, data = seen.partition(self._mark)[2].partition(b"\n")
            if not (newline and leader.isdigit()):
                self._before[error] = seen[-2000:]
                return
            del self._before[error]
            self.leader = int(leader)
        self._received.append((data, error))

    def _conclude(self, channel: "Channel", ended: bool) -> None:
        status = channel.exit_status
        if status < 0 and not self._is_connected():
            self.lost = True
            raise ConnectionLost(self._pool.name)
        self.exit_code = status if status >= 0 else 255  # as `ssh` reports a session that a signal ended
        now = time.monotonic()
        self._exited = self._exited or now
        drained = ended and not (channel.recv_ready() or channel.recv_stderr_ready())
        quiet = now - max(self._heard, self._exited) > _LINGER_SECONDS
        self.finished = drained or quiet or now - self._exited > 3 * _LINGER_SECONDS

    def _is_connected(self) -> bool:
        time.sleep(0.1)  # paramiko closes the channels of a dying connection before it marks the connection
        return self._login.alive
