"""Which language server serves a file, and keeping a few of them running, each in the read-only sandbox."""

import asyncio
import importlib
import logging
import shlex
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bot.config.schema import Config
from bot.domain.package_data import data_table
from bot.domain.problem import Problem
from bot.domain.waiting import cancel
from bot.hosts.commands import scrubbed_environment
from bot.hosts.host import LOCAL
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.launch import Landlock, Launch
from bot.hosts.sandbox.probe import Abilities, probe
from bot.hosts.sandbox.script import STRICT
from bot.i18n.texts import ENGLISH

if TYPE_CHECKING:
    from bot.integrations.lsp.client import Client

log = logging.getLogger(__name__)

MOST_RUNNING = 4
SKIP_SECONDS = 300
LONGEST_WAIT = 60

# The sandbox's own temporary folder is the one place where a server can write.
_CACHES = 'export XDG_CACHE_HOME="$TMPDIR/cache" GOCACHE="$TMPDIR/go" CARGO_TARGET_DIR="$TMPDIR/cargo"\n'


@dataclass(frozen=True)
class Choice:
    name: str
    command: str
    root: Path
    configured: bool


class LanguageServers:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._starts: dict[Choice, asyncio.Task[Client]] = {}  # the last used comes last
        self._broken: dict[str, tuple[float, Problem]] = {}
        self._abilities: Abilities | None = None

    @property
    def problems(self) -> list[Problem]:
        return [problem for _, problem in self._broken.values()]

    def choose(self, file: Path, folder: Path) -> Choice | None:
        """The first that is not being skipped; failing that, a broken one, whose use says what is wrong."""
        suffix = file.suffix[1:].lower()
        inside = [parent for parent in file.parents if parent.is_relative_to(folder)]
        fallback = folder if inside else file.parent
        root = next((parent for parent in inside or file.parents if (parent / ".git").exists()), fallback)
        choices = [
            Choice(name, shlex.join(_words(server.command)), root, configured=True)
            for name, server in self._config.language_servers.items()
            if suffix in (extension.strip().lstrip("*.").lower() for extension in server.extensions)
        ]
        known = data_table("integrations/lsp/servers.toml")
        for command in (each for suffixes in known if suffix in suffixes.split() for each in known[suffixes]):
            name, *arguments = command.split()
            if program := shutil.which(name):
                choices.append(Choice(name, shlex.join([program, *arguments]), root, configured=False))
        return min(choices, key=self._is_skipped, default=None)

    def is_running(self, choice: Choice) -> bool:
        return choice in self._starts

    @asynccontextmanager
    async def using(self, choice: Choice, inventory: Inventory, confined: bool) -> AsyncIterator["Client"]:
        if self._is_skipped(choice):
            raise self._broken[choice.name][1]
        start = self._starts.pop(choice, None) or asyncio.create_task(self._start(choice, inventory, confined))
        self._starts[choice] = start
        if len(self._starts) > MOST_RUNNING:
            await self._stop(next(iter(self._starts)))
        try:
            await asyncio.wait([start])  # a caller that gives up leaves the server starting, for the next one
            if start.cancelled():
                raise Problem("code.server_failed", name=choice.name, reason="stopped")
            async with (client := start.result()).lock:
                yield client
        except Problem as problem:
            if self._starts.get(choice) is start and problem.phrase.key.startswith("code.server_"):
                log.warning("%s", ENGLISH.tell_plain(problem))
                self._broken[choice.name] = time.monotonic() + SKIP_SECONDS, problem
                await self._stop(choice)
            raise
        self._broken.pop(choice.name, None)

    async def close(self) -> None:
        await asyncio.gather(*map(self._stop, list(self._starts)))

    def _is_skipped(self, choice: Choice) -> bool:
        return choice.name in self._broken and time.monotonic() < self._broken[choice.name][0]

    async def _start(self, choice: Choice, inventory: Inventory, confined: bool) -> "Client":
        await asyncio.to_thread(importlib.import_module, "bot.integrations.lsp.client")  # takes a second
        from bot.integrations.lsp.client import Client

        script = f"exec {choice.command}"
        if confined:
            self._abilities = self._abilities or await probe(inventory.get(LOCAL))
            if not isinstance(sandbox := self._abilities.sandbox, Landlock):
                raise Problem("code.server_failed", name=choice.name, reason="no sandbox")
            script = "exec " + sandbox.start(
                Launch(STRICT + _CACHES + script, [str(path) for path in inventory.protected])
            )
        client = Client(choice.name, min(self._config.limits.command_seconds, LONGEST_WAIT))
        try:
            await client.begin(script, choice.root, scrubbed_environment(self._config) | {"PERL_BADLANG": "0"})
        except BaseException:
            await client.end()
            raise
        return client

    async def _stop(self, choice: Choice) -> None:
        start = self._starts.pop(choice)
        await cancel(start)
        if not start.cancelled() and not start.exception():
            await start.result().end()


def _words(command: tuple[str, ...]) -> list[str]:
    """A command may be written as one string."""
    return command[0].split() if len(command) == 1 and not Path(command[0]).exists() else list(command)
