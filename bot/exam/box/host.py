"""A scratch host as the rest of the bot sees one. Files too are read and written from inside it."""

import posixpath
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

from bot.exam.box.box import Box
from bot.exam.box.walls import HOME
from bot.hosts.commands import Capture, check_command
from bot.hosts.files.guarded import GuardedFiles
from bot.hosts.host import Outcome
from bot.hosts.ssh.shell import Shell
from bot.hosts.ssh.shell_disk import ShellDisk


class BoxHost(GuardedFiles):
    files_only = False

    def __init__(self, name: str, box: Box, outputs: Path | None = None) -> None:
        """A host that stands in for the bot's own machine gets a copy of each file in `outputs` that is asked for."""
        self.name, self._box, self._outputs = name, box, outputs
        self._disk = ShellDisk(cast(Shell, box), sudo=False)  # it needs nothing of a shell but `run`

    async def run(
        self,
        command: str,
        *,
        seconds: float,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        keep: int = 64_000,
        sink: Callable[[bytes], None] | None = None,
    ) -> Outcome:
        check_command(command, env or {})
        await self._copy_outputs(command + stdin.decode(errors="replace"))
        return await self._box.run(command, seconds, stdin, env or {}, Capture(keep, sink))

    async def close(self) -> None:
        """There is no connection, and the host must outlive the bot: the hidden check comes last."""

    async def _absolute(self, path: str) -> str:
        await self._copy_outputs(path)
        return posixpath.join(HOME, path[2:].lstrip("/") if path == "~" or path.startswith("~/") else path)

    async def _protected(self, paths: list[str]) -> set[str]:
        return set()

    async def _copy_outputs(self, mention: str) -> None:
        for file in self._outputs.glob("*") if self._outputs else ():
            if str(file) in mention and file.is_file():
                await self._disk.write(str(file), file.read_bytes(), None)
