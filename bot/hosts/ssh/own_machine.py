"""Keeping the bot's files out of reach when an SSH host is the machine that the bot runs on."""

import asyncio
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from bot.hosts.files.disk import FileInfo
from bot.hosts.files.protection import Survey, look
from bot.hosts.ssh.disk import RemoteDisk
from bot.hosts.ssh.pool import Pool

_BOOT_ID = "/proc/sys/kernel/random/boot_id"  # one a kernel: a container shares it with its host


class OwnMachine:
    def __init__(self, pool: Pool, disk: RemoteDisk, survey: Callable[[], Survey]) -> None:
        self._pool, self._disk, self._survey = pool, disk, survey
        self._verdict: tuple[object, bool] | None = None

    async def protected(self, paths: list[str], seen: FileInfo | None) -> set[str]:
        if not paths or not await self._is_this_one():
            return set()
        seen = seen or await self._nearest(paths[0])
        survey, found, same_view = await asyncio.to_thread(self._look_here, paths, seen)
        if len(found) == len(paths) or same_view:
            return found
        # A chroot, or the host of the bot's container: the same files go by other paths there.
        contents = await asyncio.to_thread(survey.contents)
        folders = [str(folder) for folder in PurePosixPath(paths[0]).parents]
        if (identities := await self._disk.identities(folders + paths)) is not None:
            ours = {f"{each.st_dev}:{each.st_ino}" for each in contents}
            hits = {path for path, identity in zip(folders + paths, identities, strict=True) if identity in ours}
            return set(paths) if hits & set(folders) else found | hits
        for folder in folders:
            if await self._looks_like_one_of(folder, survey.roots):
                return set(paths)
        marks = {_local_mark(each) for each in contents if stat.S_ISREG(each.st_mode)}
        for path in paths:
            with suppress(OSError):
                if _mark(await self._disk.describe(path)) in marks:
                    found.add(path)
        return found

    async def _looks_like_one_of(self, folder: str, roots: set[str]) -> bool:
        """Folders made in the same second look alike, so their names or what they hold must agree too."""
        with suppress(OSError):
            there = _mark(await self._disk.describe(folder))
            for root in roots:
                if (here := await asyncio.to_thread(look, root)) and _local_mark(here) == there:
                    names = {PurePosixPath(entry.path).name for entry in await self._disk.entries(folder)}
                    same_content = names and names == set(await asyncio.to_thread(os.listdir, root))
                    if same_content or PurePosixPath(folder).name == Path(root).name:
                        return True
        return False

    async def _is_this_one(self) -> bool:
        """Asked again for each connection, since a name can come to mean another machine."""
        if not self._verdict or self._verdict[0] is not self._pool.latest:
            try:
                ours = await asyncio.to_thread(Path(_BOOT_ID).read_bytes)
                same = await self._disk.read(_BOOT_ID, 0, 100) == ours
            except OSError:
                same = bool(self._pool.latest and self._pool.latest.seems_local)
            self._verdict = self._pool.latest, same
        return self._verdict[1]

    async def _nearest(self, path: str) -> FileInfo | None:
        for each in map(str, (PurePosixPath(path), *PurePosixPath(path).parents)):
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                return await self._disk.describe(each)
        return None

    def _look_here(self, paths: list[str], there: FileInfo | None) -> tuple[Survey, set[str], bool]:
        """Also whether the host sees at that path what we see."""
        survey, here = self._survey(), there and look(there.path, follow=False)
        return survey, survey.among(paths), bool(there and here and _local_mark(here) == _mark(there))


def _mark(found: FileInfo) -> tuple[int, ...]:
    """All that SFTP tells of a file's identity."""
    return found.size, int(found.modified), found.mode, found.uid, found.gid


def _local_mark(found: os.stat_result) -> tuple[int, ...]:
    return found.st_size, int(found.st_mtime), stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid
