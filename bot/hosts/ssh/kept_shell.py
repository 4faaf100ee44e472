"""The bot's own scripts, each in a subshell of an `sh` that stays on its channel for the next.

That saves a session, a login shell and the relays for each. The shell must first answer a greeting: until it has,
nothing was started, so one that is dead or out of date is replaced without a word.
"""

import re
import shlex
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from bot.domain.package_data import data_script
from bot.hosts.host import ConnectionLost
from bot.hosts.ssh.pool import Pool
from bot.hosts.ssh.session import BATCH, Session

if TYPE_CHECKING:
    from paramiko import Channel

LONGEST_INPUT = 100_000  # it travels as a part of the script
_ESCAPES = {byte: f"\\{byte:03o}" for byte in range(256) if not 32 <= byte < 127 or chr(byte) in "\\%'-"}


class KeptSession(Session):
    _reader = "exec sh"

    def __init__(self, pool: Pool, script: str, stdin: bytes, earlier: "KeptSession | None") -> None:
        # Input that followed on the channel would be run as commands, if the script left it unread.
        feed = f"printf '{stdin.decode('latin-1').translate(_ESCAPES)}' | " if stdin else ""
        super().__init__(pool, f"{feed}(cd; unset OLDPWD; eval {shlex.quote(script)})")
        self._earlier = earlier
        self._held: dict[bool, bytes] = {False: b"", True: b""}  # the streams whose last mark is still to come

    @property
    def reusable(self) -> bool:
        return not self._held

    def _begin(self) -> str:
        # In braces, a script that a lost connection cuts short is a syntax error.
        line = f"{{ {self._script}; }} </dev/null 9<&-; _status=$?; {self._marks('$_status')}\n"
        earlier, self._earlier = self._earlier, None
        if earlier and earlier._login.alive and self._take_over(earlier):
            return line
        self._connect()
        return f"{data_script('hosts/ssh/kept_shell.sh')}{self._marks('$$')}\n{line}"

    def _take_over(self, earlier: "KeptSession") -> bool:
        assert earlier._channel
        self._attach(earlier._channel, earlier._login)
        self._unsent = memoryview(f"_up_to_date || exit; {self._marks('$$')}\n".encode())
        deadline = time.monotonic() + self._pool.seconds
        with suppress(ConnectionLost):
            while self._before and not (self.finished or self.abandoned) and time.monotonic() < deadline:
                self.step()
        if not (answered := not (self._before or self.finished)):
            self.close()
            self._before, self.exit_code = {False: b"", True: b""}, None
        self._exited, self.sent, self.finished, self.lost = 0, False, False, False
        return answered

    def _all_sent(self, channel: "Channel") -> None:
        """The shell would end with its input."""

    def _has_enough(self) -> bool:
        return sum(len(data) for data, _ in self._received) >= BATCH

    def _keep(self, data: bytes, error: bool) -> None:
        if error not in self._held:
            return
        data = self._held[error] + data
        if found := re.match(rb"(\d+)\n", rest := data.partition(self._mark.encode())[2]):
            del self._held[error]
            data = data[: -len(rest) - len(self._mark)]
            if not self._held:
                self.exit_code, self.finished = int(found[1]), True
        else:  # the mark may come in two pieces
            start = data.find(b"@", -len(self._mark) - 4)
            data, self._held[error] = (data, b"") if start < 0 else (data[:start], data[start:])
        super()._keep(data, error)
