"""The machine that the bot runs on."""

import asyncio
import os
import posixpath
import shutil
import signal
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Callable
from contextlib import suppress

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.domain.waiting import wait_until_set
from bot.hosts.commands import (
    END_FAMILY,
    NESTED_SHELL,
    RUN_SCRIPT,
    SCRIPT,
    Capture,
    Command,
    Outcome,
    scrubbed_environment,
)
from bot.hosts.files.disk import FileInfo
from bot.hosts.files.local_disk import LocalDisk
from bot.hosts.files.protection import Survey
from bot.hosts.host import LOCAL, Host

_LINGER_SECONDS = 0.5  # a service started in the background may hold the output open for ever


class LocalHost(Host):
    name = LOCAL

    def __init__(self, config: Config, survey: Callable[[], Survey]) -> None:
        self._config, self._survey, self._disk = config, survey, LocalDisk()
        self._shell = shutil.which("bash") or "/bin/sh"

    async def _run(self, command: Command) -> Outcome:
        starting = asyncio.ensure_future(self._start(command))
        try:
            transport, watcher = await asyncio.shield(starting)
            await wait_until_set(watcher.settled, command.seconds)
            code = transport.get_returncode()
        finally:
            await asyncio.shield(self._finish(starting))
        if watcher.failure:
            raise watcher.failure
        return command.capture.outcome(code if code is None or code >= 0 else 128 - code)

    async def _start(self, command: Command) -> "_Started":
        try:
            self._config.workspace.mkdir(parents=True, exist_ok=True)
            transport, watcher = await asyncio.get_running_loop().subprocess_exec(
                lambda: _Watcher(command.capture),
                *("/bin/sh" if command.own else self._shell, "-c", RUN_SCRIPT),
                stdin=PIPE if command.stdin else DEVNULL,
                cwd=self._config.workspace,
                env={**scrubbed_environment(self._config), **NESTED_SHELL, **command.env, SCRIPT: command.text},
                start_new_session=True,
            )
        except OSError as error:
            raise Problem("hosts.cannot_start", reason=str(error)) from None
        if isinstance(pipe := transport.get_pipe_transport(0), asyncio.WriteTransport):
            pipe.write(command.stdin)
            pipe.write_eof()
        return transport, watcher

    async def _finish(self, starting: "asyncio.Future[_Started]") -> None:
        transport, watcher = await starting
        if transport.get_returncode() is None:
            with suppress(OSError):
                arguments = "/bin/sh", "-c", END_FAMILY, "sh", str(transport.get_pid()), "sudo"
                ending = await asyncio.create_subprocess_exec(*arguments, stdin=DEVNULL, stdout=DEVNULL)
                await ending.wait()
            with suppress(OSError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
        await wait_until_set(watcher.drained, _LINGER_SECONDS)
        for pipe in map(transport.get_pipe_transport, (1, 2)):
            if isinstance(pipe, asyncio.ReadTransport) and not pipe.is_closing():
                await self._discard(pipe)
        with suppress(PermissionError):
            transport.close()

    async def _discard(self, pipe: asyncio.ReadTransport) -> None:
        """Leave a reader that outlives the bot, or the service that holds the pipe would die at its next output."""
        pipe.pause_reading()
        with suppress(OSError):
            os.set_blocking((end := pipe.get_extra_info("pipe")).fileno(), True)
            arguments = "/bin/sh", "-c", "exec 3<&0 >/dev/null 2>&1; cd /; cat <&3 &"
            env = scrubbed_environment(self._config)
            reader = await asyncio.create_subprocess_exec(*arguments, stdin=end, env=env, start_new_session=True)
            await reader.wait()

    async def _absolute(self, path: str) -> str:
        return posixpath.join(self._config.workspace, posixpath.expanduser(path))

    async def _protected(self, paths: list[str], seen: FileInfo | None = None) -> set[str]:
        return await asyncio.to_thread(lambda: self._survey().among(paths))


class _Watcher(asyncio.SubprocessProtocol):
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self.settled, self.drained = asyncio.Event(), asyncio.Event()
        self.failure: Exception | None = None

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        try:
            self._capture.add(data, error=fd == 2)
        except Exception as error:  # the sink's; the event loop would only log it
            self.failure = error
            self.settled.set()

    def process_exited(self) -> None:
        self.settled.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


_Started = tuple[asyncio.SubprocessTransport, _Watcher]
