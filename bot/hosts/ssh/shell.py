"""Running a command on an SSH host, and ending it there when its time is up."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from dataclasses import replace

from bot.config.schema import HostConfig
from bot.domain.problem import Problem
from bot.hosts.commands import END_FAMILY, NESTED_SHELL, RUN_SCRIPT, SCRIPT, Capture, Command, Outcome
from bot.hosts.host import ConnectionLost, NoShell
from bot.hosts.ssh.pool import MOST_COMMANDS, Pool
from bot.hosts.ssh.session import Session, Spare, quote, start_reader

log = logging.getLogger(__name__)

_PROBE = "command -v bash >/dev/null && echo bash; timeout -k 1 9 true 2>/dev/null && echo timeout; true"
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
        self._spare = Spare(pool, start_reader)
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
            programs = await self._probe()
            backstop = (
                f"timeout -k 5 {math.ceil(command.seconds) + _BACKSTOP_SECONDS} " if b"timeout" in programs else ""
            )
            variables = {**NESTED_SHELL, **command.env, SCRIPT: command.text}
            script = "".join(f"export {name}={quote(value)}; " for name, value in variables.items())
            script += _RELAYED % f"{backstop}{'bash' if b'bash' in programs else 'sh'} -c '{RUN_SCRIPT}'"
            return await self._execute(replace(command, text=script))
        finally:
            self._slots.release()

    async def _probe(self) -> list[bytes]:
        if self._programs is None:
            outcome = await self._execute(Command(_PROBE, self._pool.seconds, Capture(1000, None)))
            if not outcome.ok:
                raise NoShell("hosts.no_shell", host=self._pool.name, reason="no answer")
            self._programs = outcome.stdout.split()
        return self._programs

    async def _execute(self, command: Command) -> Outcome:
        session = Session(self._pool, command.text, command.stdin)
        try:
            await self._pool.call(session.open, self._spare.take())
            self._spare.refill()
            with suppress(TimeoutError):
                async with asyncio.timeout(command.seconds):
                    while not session.finished:
                        await self._pool.call(session.exchange)
                        session.deliver(command.capture)
            code = session.exit_code
        finally:
            await asyncio.shield(self._finish(session))
        session.deliver(command.capture)
        if session.finished and not session.leader:
            raise NoShell("hosts.no_shell", host=self._pool.name, reason=session.noise or f"exit {code}")
        return command.capture.outcome(code)

    async def _finish(self, session: Session) -> None:
        session.abandoned = True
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
        ending = Session(self._pool, f"sh -c {quote(END_FAMILY)} sh {arguments}", b"")
        try:
            ending.open()
            while not ending.finished and time.monotonic() < deadline + 3:
                ending.exchange()
        finally:
            ending.close()
