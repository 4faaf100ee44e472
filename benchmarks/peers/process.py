"""Starting, weighing and ending one bot, with whatever it spawns. Needs Linux."""

import asyncio
import contextlib
import os
import signal
from pathlib import Path


class Process:
    def __init__(self, command, home, environment):
        self._command, self._home, self._child = command, home, None
        basics = {"HOME": str(home), "TMPDIR": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.environment = basics | environment
        self.log = home / "bot.log"

    async def start(self):
        with self.log.open("ab") as log:
            streams = {"stdin": asyncio.subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._child = await asyncio.create_subprocess_exec(
                *self._command, cwd=self._home, env=self.environment, start_new_session=True, **streams
            )
        self.ended = asyncio.create_task(self._child.wait())

    @property
    def pid(self):
        return self._child.pid

    async def stop(self):
        self._child.terminate()
        await asyncio.wait([self.ended], timeout=10)
        await self.kill()

    async def kill(self):
        if self._child:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            await self.ended
            self._child = None

    def cpu_seconds(self):
        return sum(sum(map(int, fields[11:15])) for fields in self._family()) / os.sysconf("SC_CLK_TCK")

    def resident_mib(self):
        return sum(int(fields[21]) for fields in self._family()) * os.sysconf("SC_PAGE_SIZE") / 2**20

    def _family(self):
        """For each process in the bot's session, the fields of /proc/PID/stat that follow its name."""
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.getsid(int(folder.name)) == self._child.pid:
                    yield (folder / "stat").read_text().rpartition(")")[2].split()
