"""One script on one channel.

The login shell sees one fixed line that every shell reads alike. The command and its variables follow on standard
input: no variable shows in a process list, and nothing can have started before that input is sent.
"""

import secrets
import shlex
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from bot.hosts.commands import Capture
from bot.hosts.host import ConnectionLost, NoShell
from bot.hosts.ssh.pool import Pool

if TYPE_CHECKING:
    from paramiko import Channel

    from bot.hosts.ssh.login import Login

_LINGER_SECONDS = 2.0  # a service started in the background may hold the output open for ever
BATCH = 1 << 20


def quote(text: str) -> str:
    return shlex.quote(text).replace("\n", "'\"$_nl\"'")


class Session:
    """`open`, `exchange`, `step` and `close` block."""

    # A fresh IFS ends in a newline, which lets one line carry a script of many.
    _reader = """exec sh -c '_nl=${IFS#??}; read -r _s && eval "$_s"'"""
    _channel: "Channel | None" = None
    _login: "Login"

    def __init__(self, pool: Pool, script: str, stdin: bytes = b"") -> None:
        self._pool, self._script, self._stdin = pool, script, stdin
        self._lock, self._news = threading.Lock(), threading.Event()
        # The mark tells the command's output from what the account's start-up files print.
        self._mark = f"@{secrets.token_hex(8)}"
        self._unsent = memoryview(b"")
        self._before: dict[bool, bytes] = {False: b"", True: b""}  # the streams whose mark is still to come
        self._received: list[tuple[bytes, bool]] = []
        self._exited = self._heard = 0.0
        self.leader = 0
        self.exit_code: int | None = None
        self.opened = self.sent = self.finished = self.lost = self.abandoned = False

    @property
    def noise(self) -> str:
        return b" ".join(self._before.values()).decode(errors="replace").strip()[-200:]

    def open(self) -> None:
        self._unsent = memoryview(self._begin().encode(errors="surrogateescape") + self._stdin)
        self.opened = True
        if self.abandoned:
            self.close()

    def abandon(self) -> None:
        """Nothing more is sent, and an exchange that is under way returns."""
        self.abandoned = True
        self._news.set()

    def deliver(self, capture: Capture) -> None:
        while self._received:
            data, error = self._received.pop(0)
            capture.add(data, error=error)

    def exchange(self) -> None:
        """Send and receive until there is something to deliver, or for a moment if it was abandoned."""
        with self._lock:
            self.step()
            while not (self.finished or self.abandoned or self._has_enough()):
                self.step()

    def step(self) -> None:
        """Send what fits, wait for news, and take what came on both streams."""
        assert self._channel
        channel = self._channel
        self._send(channel)
        self._news.clear()
        if channel.eof_received or channel.closed:
            channel.status_event.wait(0.05)
        elif not (channel.recv_ready() or channel.recv_stderr_ready()):
            # Neither room to send nor an exit status counts as news.
            self._news.wait(0.002 if self._unsent else 0.05 if self.abandoned else 0.5)
        ended, exited = channel.eof_received or channel.closed, channel.exit_status_ready()
        self._receive(channel)
        if exited and not self.finished:
            self._conclude(channel, bool(ended))

    def close(self) -> None:
        if self._channel:
            with suppress(Exception), self._lock:
                self._channel.close()

    def close_soon(self) -> None:
        self._pool.start(self.close)

    def _begin(self) -> str:
        """Get a channel, and return what to say on it."""
        self._connect()
        return f"cd; unset OLDPWD; {self._marks('$$')}; {self._script}; exit $?\n"

    def _connect(self) -> None:
        try:
            self._attach(*self._pool.channel(lambda channel: channel.exec_command(self._reader)))
        except ConnectionRefusedError:
            raise NoShell("hosts.no_shell", host=self._pool.name, reason="session refused") from None

    def _attach(self, channel: "Channel", login: "Login") -> None:
        self._channel, self._login = channel, login
        for buffer in (channel.in_buffer, channel.in_stderr_buffer):
            buffer.set_event(self._news)  # `fileno` would cost two descriptors

    def _marks(self, number: str) -> str:
        return f'echo "{self._mark}{number}"; echo "{self._mark}{number}" >&2'

    def _has_enough(self) -> bool:
        return bool(self._received)

    def _send(self, channel: "Channel") -> None:
        with suppress(OSError, EOFError):  # it need not read its input; a lost connection shows in `_conclude`
            while self._unsent and channel.send_ready() and not self.abandoned:
                self.sent = True
                count = channel.send(bytes(self._unsent[:32_000]))
                self._unsent = self._unsent[count or len(self._unsent) :]
                if not self._unsent:
                    self._all_sent(channel)

    def _all_sent(self, channel: "Channel") -> None:
        channel.shutdown_write()

    def _receive(self, channel: "Channel") -> None:
        from bot.hosts.ssh.login import FAILURES

        try:
            if channel.recv_ready():
                self._take(channel.recv(BATCH), error=False)
            if channel.recv_stderr_ready():
                self._take(channel.recv_stderr(BATCH), error=True)
        except FAILURES:  # reading also sends, to open the window again
            self.lost = True
            raise ConnectionLost(self._pool.name) from None

    def _take(self, data: bytes, error: bool) -> None:
        self._heard = time.monotonic()
        if error in self._before:
            seen = self._before[error] + data
            leader, newline, data = seen.partition(self._mark.encode())[2].partition(b"\n")
            if not (newline and leader.isdigit()):
                self._before[error] = seen[-2000:]
                return
            del self._before[error]
            self.leader = int(leader)
        if data:
            self._keep(data, error)

    def _keep(self, data: bytes, error: bool) -> None:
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
