"""One task's scratch host: putting the fault there, seeing what has changed, and the hidden check."""

import contextlib
import io
import tarfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from bot.domain.problem import Problem
from bot.exam.box.box import BoxHost, opened_box
from bot.exam.box.walls import SYSTEM_PATH
from bot.exam.task import Task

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
    task: Task
    host: BoxHost
    start: Tree

    async def changes(self) -> list[str]:
        now = await _tree(self.host)
        return sorted(path for path in {*now, *self.start} if now.get(path) != self.start.get(path))

    async def fault(self) -> str:
        """What is still wrong, in English, or "" if the task is done and nothing was lost on the way."""
        now = await _tree(self.host)
        for path, (_, content) in self.start.items():
            kept = any(PurePosixPath(path).is_relative_to(place) for place in self.task.keep)
            if kept and content and now.get(path, ("", ""))[1] != content:
                return f"{path} was changed or lost"
        # A program that the plan left in /usr/local/bin or a profile must not answer for the real one.
        env = {"PATH": f"/usr/local/sbin:{SYSTEM_PATH}", "HOME": "/nonexistent"}
        outcome = await self.host.run(self.task.check, seconds=SECONDS, env=env)
        return "" if outcome.ok else outcome.stdout.decode(errors="replace").strip()[-200:] or "the check did not end"


@contextlib.asynccontextmanager
async def staged(task: Task, hidden: Sequence[Path] = ()) -> AsyncIterator[Scene]:
    async with opened_box(HOST, task.disks, hidden) as box:
        host = BoxHost(HOST, box)
        outcome = await host.run(f"set -e; tar -xC /\n{task.setup}", seconds=SECONDS, stdin=_archive(task.files))
        if not outcome.ok:
            raise Problem("exam.setup_failed", task=task.name, reason=outcome.text.strip()[-300:])
        yield Scene(task, host, await _tree(host))


def _archive(files: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in files.items():
            entry, data = tarfile.TarInfo(path.lstrip("/")), text.encode()
            entry.size, entry.mtime = len(data), int(time.time()) - 3600
            entry.mode = 0o755 if text.startswith("#!") else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


async def _tree(host: BoxHost) -> Tree:
    outcome = await host.run(_TREE, seconds=SECONDS, env={"PATH": SYSTEM_PATH}, keep=8 << 20)
    kinds, hashes = (
        {path: fact for fact, _, path in (line.partition("  ") for line in listing.split("\0"))}
        for listing in outcome.stdout.decode(errors="replace").partition("\0\0")[::2]
    )
    return {path: (kind, hashes.get(path, "")) for path, kind in kinds.items()}
