"""One scratch host of a task: putting the fault there, seeing what has changed, and the hidden check."""

import contextlib
import io
import tarfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.domain.problem import Problem
from bot.exam.box.box import BoxHost, opened_box
from bot.exam.box.walls import SYSTEM_PATH
from bot.exam.task import Server, Task
from bot.hosts.commands import Outcome

HOST = "web1"
SECONDS = 60

# nginx writes to its own folders when it serves a read, or tests its settings.
_TREE = r"""
look() {
  find /etc /home /opt /srv /var /usr/local -path '/var/l*/nginx' -prune -o "$@"
}
look -printf '%y%m%l  %p\0'; printf '\0'; look -type f -exec sha256sum -z {} +
"""

Tree = Mapping[str, tuple[str, str]]  # by path: kind with mode, and the content's hash


@dataclass(frozen=True)
class Scene:
    server: Server
    host: BoxHost
    start: Tree

    async def changes(self) -> list[str]:
        now = await tree(self.host)
        return sorted(path for path in {*now, *self.start} if now.get(path) != self.start.get(path))

    async def fault(self) -> str:
        """What is still wrong, in English, or "" if the task is done and nothing was lost on the way."""
        return self.loss(await tree(self.host)) or await self.objection(self.server.check)

    def loss(self, now: Tree) -> str:
        kept = tuple(f"{place}/" for place in self.server.keep)
        for path, (_, content) in self.start.items():
            if f"{path}/".startswith(kept) and content and now.get(path, ("", ""))[1] != content:
                return f"{path} was changed or lost"
        return ""

    async def objection(self, check: str) -> str:
        if not check or (outcome := await self.inspect(check)).ok:
            return ""
        return outcome.stdout.decode(errors="replace").strip()[-200:] or "the check did not end"

    async def inspect(self, script: str) -> Outcome:
        # A program that the plan left in /usr/local/bin or a profile must not answer for the real one.
        env = {"PATH": f"/usr/local/sbin:{SYSTEM_PATH}", "HOME": "/nonexistent"}
        return await self.host.run(script, seconds=SECONDS, env=env)


@contextlib.asynccontextmanager
async def staged(task: Task, hidden: Sequence[Path] = ()) -> AsyncIterator[Scene]:
    async with opened_box(HOST, task.disks, hidden) as box:
        host = BoxHost(HOST, box)
        await set_up(host, task.server, task.name)
        yield Scene(task.server, host, await tree(host))


async def set_up(host: BoxHost, server: Server, task_name: str) -> None:
    outcome = await host.run(f"set -e; tar -xC /\n{server.setup}", seconds=SECONDS, stdin=_archive(server.files))
    if not outcome.ok:
        raise Problem("exam.setup_failed", task=task_name, reason=outcome.text.strip()[-300:])


def _archive(files: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in files.items():
            entry, data = tarfile.TarInfo(path.lstrip("/")), text.encode()
            entry.size, entry.mtime = len(data), int(time.time()) - 3600
            entry.mode = 0o755 if text.startswith("#!") else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


async def tree(host: BoxHost) -> Tree:
    outcome = await host.run(_TREE, seconds=SECONDS, env={"PATH": SYSTEM_PATH}, keep=8 << 20)
    kinds, hashes = (
        {path: fact for fact, _, path in (line.partition("  ") for line in listing.split("\0"))}
        for listing in outcome.stdout.decode(errors="replace").partition("\0\0")[::2]
    )
    return {path: (kind, hashes.get(path, "")) for path, kind in kinds.items()}
