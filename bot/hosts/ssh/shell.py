"""Running a command on an SSH host, and ending it there when its time is up."""

import asyncio
import logging
import math
import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from bot.config.schema import HostConfig
from bot.domain.problem import Problem
from bot.hosts.commands import END_FAMILY, NESTED_SHELL, RUN_SCRIPT, SCRIPT, Capture, Command, Outcome
from bot.hosts.host import ConnectionLost, NoShell
from bot.hosts.ssh.kept_shell import LONGEST_INPUT, KeptSession
from bot.hosts.ssh.pool import MOST_COMMANDS, Pool
from bot.hosts.ssh.session import Session, quote

log = logging.getLogger(__name__)

_PROBE = "command -v printf; command -v bash >/dev/null && echo bash; timeout -k 1 9 true && echo timeout; true"
_IDLE_SECONDS = 5  # then a kept shell ends
_BACKSTOP_SECONDS = 5  # past the deadline, the host ends a command by itself if the bot is gone
# Each stream passes a relay that reads on when the channel is gone, so a service that holds it gets no SIGPIPE.
_RELAYED = (
    "_relay() { exec 5<&0; (exec <&5 >&$1 2>/dev/null 3>&- 4>&- 5>&-; cat || exec cat >/dev/null) & }; exec 3>&1; "
    "_status=$({ { { %s 2>&1 >&5 3>&- 4>&- 5>&-; echo $? >&4; } | _relay 2; } 5>&1 | _relay 3; } 4>&1); "
    "exit ${_status:-255}"
)


class Shell:
    def __init__(self, pool: Pool, host: HostConfig) -> None:
        self._pool, self._host = pool, host
        self._programs: list[bytes] | None = None
        self._idle: tuple[KeptSession, asyncio.TimerHandle] | None = None
        self._slots = asyncio.Semaphore(MOST_COMMANDS)

    async def run(self, command: Command) -> Outcome:
        if self._host.files_only:
            raise NoShell("hosts.files_only", host=self._pool.name)
        try:
            async with asyncio.timeout(max(command.seconds, 1)):  # Python 3.11's `wait_for` can swallow a cancellation
                await self._slots.acquire()
        except TimeoutError:
            raise Problem("hosts.busy", host=self._pool.name, limit=MOST_COMMANDS) from None
        try:
            with self._pool.in_use():
                return await self._execute(self._session(command, await self._probe()), command)
        finally:
            self._slots.release()

    def end_idle(self) -> None:
        if session := self._take_idle():
            session.close_soon()

    def _session(self, command: Command, programs: list[bytes]) -> Session:
        variables = {**NESTED_SHELL, **command.env}
        # A `printf` that is not built in would show the input in the process list.
        if command.own and len(command.stdin) <= (LONGEST_INPUT if b"printf" in programs else 0):
            script = _exports(variables, shlex.quote) + command.text
            return KeptSession(self._pool, script, command.stdin, self._take_idle())
        backstop = f"timeout -k 5 {math.ceil(command.seconds) + _BACKSTOP_SECONDS} " if b"timeout" in programs else ""
        script = _exports({**variables, SCRIPT: command.text}, quote)
        script += _RELAYED % f"{backstop}{'bash' if b'bash' in programs else 'sh'} -c '{RUN_SCRIPT}'"
        return Session(self._pool, script, command.stdin)

    async def _probe(self) -> list[bytes]:
        if self._programs is None:
            probe = Command(_PROBE, self._pool.seconds, Capture(1000, None))
            outcome = await self._execute(KeptSession(self._pool, probe.text, b"", None), probe)
            if not outcome.ok:
                raise NoShell("hosts.no_shell", host=self._pool.name, reason="no answer")
            self._programs = outcome.stdout.split()
        return self._programs

    async def _execute(self, session: Session, command: Command) -> Outcome:
        settled = False
        try:
            await self._pool.call(session.open)
            with suppress(TimeoutError):
                async with asyncio.timeout(command.seconds):
                    while not session.finished:
                        await self._pool.call(session.exchange)
                        session.deliver(command.capture)
                    settled = True  # no thread is at work on it
            code = session.exit_code
        finally:
            if settled and isinstance(session, KeptSession) and session.reusable and not self._idle:
                self._idle = session, asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.end_idle)
            else:
                await asyncio.shield(self._finish(session))
        session.deliver(command.capture)
        if session.finished and not session.leader:
            raise NoShell("hosts.no_shell", host=self._pool.name, reason=session.noise or f"exit {code}")
        return command.capture.outcome(code)

    def _take_idle(self) -> KeptSession | None:
        if not self._idle:
            return None
        (session, timer), self._idle = self._idle, None
        timer.cancel()
        return session

    async def _finish(self, session: Session) -> None:
        session.abandon()
        # A lost connection is no reason to break off, say, an upgrade: that is left to the deadline.
        if session.finished or session.lost or not session.opened:
            session.close_soon()
            return
        try:
            async with asyncio.timeout(self._pool.seconds + 3):
                await self._pool.call(self._end, session)
        except (Problem, TimeoutError):
            log.warning("Could not end a command on %s; the host's own timeout will", self._pool.name)
        finally:
            session.close_soon()

    def _end(self, session: Session) -> None:
        deadline = time.monotonic() + self._pool.seconds
        with suppress(ConnectionLost):
            session.exchange()  # waits for one that is under way, which may be sending the command
        while session.sent and not (session.leader or session.finished) and time.monotonic() < deadline:
            session.exchange()
        if not session.leader or session.exit_code is not None:
            return
        arguments = f"{session.leader} {'sudo' if self._host.sudo else ''}"
        ending = Session(self._pool, f"sh -c {quote(END_FAMILY)} sh {arguments}")
        try:
            ending.open()
            while not ending.finished and time.monotonic() < deadline + 3:
                ending.step()
        finally:
            ending.close()


def _exports(variables: Mapping[str, str], quoted: Callable[[str], str]) -> str:
    return "".join(f"export {name}={quoted(value)}; " for name, value in variables.items())
