"""Starting a scratch host, and reaching its commands and files as the rest of the bot reaches any host's."""

import asyncio
import base64
import contextlib
import itertools
import json
import os
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bot.domain.problem import Problem
from bot.exam.box.walls import HOME, command_line, network_command_line
from bot.hosts.commands import NESTED_SHELL, Capture, Command, Outcome
from bot.hosts.files.disk import FileInfo
from bot.hosts.files.shell_disk import ShellDisk
from bot.hosts.host import Host
from bot.hosts.sandbox.launch import SYSTEM_PATH

_NOBODY = 65534
_START_SECONDS = 30
_ENVIRONMENT = {"PATH": SYSTEM_PATH, "HOME": HOME, "USER": "deploy", "LOGNAME": "deploy", "LANG": "C.UTF-8"}


class Box:
    def __init__(self, process: Process) -> None:
        self._process, self._ids = process, itertools.count()
        self._running: dict[int, tuple[Capture, asyncio.Future[int]]] = {}
        self.listening = asyncio.create_task(self._listen())

    async def run(self, command: Command) -> Outcome:
        if self.listening.done():
            raise Problem("exam.host_gone")
        number, ended = next(self._ids), asyncio.Future[int]()
        self._running[number] = command.capture, ended
        env = {**_ENVIRONMENT, **NESTED_SHELL, **command.env}
        self._send(id=number, command=command.text, stdin=base64.b64encode(command.stdin).decode(), env=env)
        try:
            endings: list[asyncio.Future[Any]] = [ended, self.listening]
            await asyncio.wait(endings, timeout=command.seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._running[number]
            if not ended.done():
                self._send(id=number)
        if self.listening.done() and not ended.done():
            raise Problem("exam.host_gone")
        return command.capture.outcome(ended.result() if ended.done() else None)

    def _send(self, **request: Any) -> None:
        if self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(json.dumps(request).encode() + b"\n")

    async def _listen(self) -> None:
        assert self._process.stdout
        async for line in self._process.stdout:
            answer = json.loads(line)
            if waiting := self._running.get(answer["id"]):
                capture, ended = waiting
                if "code" in answer:
                    ended.set_result(answer["code"])
                    continue
                try:
                    capture.add(base64.b64decode(answer["data"]), error=answer["stream"] == 2)
                except Exception as error:  # the sink's, which is its own command's trouble
                    self._running[answer["id"]] = Capture(0, None), asyncio.Future()
                    self._send(id=answer["id"])
                    ended.set_exception(error)


@contextlib.asynccontextmanager
async def opened_box(
    name: str, disks: Mapping[str, int], hidden: Sequence[Path] = (), network: int | None = None
) -> AsyncIterator[Box]:
    """On the way out every process in it has ended, and its files have gone with them."""
    process = await _start_box(name, disks, hidden, network)
    box = None
    try:
        await _first_line(process)
        yield (box := Box(process))
    finally:
        await _end(process)
        if box:
            await asyncio.wait([box.listening])


@contextlib.asynccontextmanager
async def opened_network() -> AsyncIterator[int]:
    """A network for several scratch hosts to share. It has only loopback addresses, and no way out."""
    process = await _start(network_command_line())
    try:
        yield int(await _first_line(process))
    finally:
        await _end(process)


async def _start_box(name: str, disks: Mapping[str, int], hidden: Sequence[Path], network: int | None) -> Process:
    held: list[int] = []

    def hold(data: bytes) -> str:
        held.append(descriptor := os.memfd_create("planbot-exam"))
        os.pwrite(descriptor, data, 0)
        return str(descriptor)

    try:
        return await _start(command_line(name, disks, hidden, network, hold), held)
    except OSError as error:
        raise Problem("exam.no_confinement", reason=str(error)) from None
    finally:
        for descriptor in held:
            os.close(descriptor)


async def _start(words: Sequence[str], descriptors: Sequence[int] = ()) -> Process:
    # Even without capabilities, root's id owns /dev/null and the switches in /proc/sys.
    account: dict[str, Any] = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    return await asyncio.create_subprocess_exec(
        *words,
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        env={"LANG": "C.UTF-8"},
        cwd="/",
        pass_fds=descriptors,
        start_new_session=True,
        limit=1 << 20,
        **account,
    )


async def _first_line(process: Process) -> bytes:
    """It comes once the walls stand."""
    assert process.stdout and process.stderr
    async with asyncio.timeout(_START_SECONDS):
        if line := await process.stdout.readline():
            return line
        reason = (await process.stderr.read(2000)).decode(errors="replace").strip().rpartition("\n")[2]
        raise Problem("exam.no_confinement", reason=reason.rstrip("."))


async def _end(process: Process) -> None:
    assert process.stdin
    process.stdin.close()
    try:
        await asyncio.wait_for(process.wait(), 5)
    except TimeoutError:
        process.kill()
        await process.wait()


class BoxHost(Host):
    _home = HOME

    def __init__(self, name: str, box: Box, outputs: Path | None = None) -> None:
        """A host that stands in for the bot's own machine gets a copy of each file in `outputs` that is asked for."""
        self.name, self._box, self._outputs = name, box, outputs
        self._disk = ShellDisk(box.run)

    async def _run(self, command: Command) -> Outcome:
        await self._copy_outputs(command.text + command.stdin.decode(errors="replace"))
        return await self._box.run(command)

    async def _absolute(self, path: str) -> str:
        await self._copy_outputs(path)
        return await super()._absolute(path)

    async def _protected(self, paths: list[str], seen: FileInfo | None = None) -> set[str]:
        return set()

    async def _copy_outputs(self, mention: str) -> None:
        for file in self._outputs.glob("*") if self._outputs else ():
            if str(file) in mention and file.is_file():
                await self._disk.write(str(file), file.read_bytes(), None)
