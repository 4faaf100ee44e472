"""A scratch host as the rest of the bot sees one. Files too are read and written from inside it."""

from pathlib import Path

from bot.exam.box.box import Box
from bot.exam.box.walls import HOME
from bot.hosts.commands import Command, Outcome
from bot.hosts.files.shell_disk import ShellDisk
from bot.hosts.host import Host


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

    async def _protected(self, paths: list[str]) -> set[str]:
        return set()

    async def _copy_outputs(self, mention: str) -> None:
        for file in self._outputs.glob("*") if self._outputs else ():
            if str(file) in mention and file.is_file():
                await self._disk.write(str(file), file.read_bytes(), None)
