"""A private folder for long command output and for copies of server files. Tools may read it; it expires."""

import asyncio
import hashlib
import os
import posixpath
import re
import secrets
import shutil
import stat
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.hosts.files.disk import FileInfo
from bot.hosts.files.walking import Report, walk
from bot.hosts.host import Host, printable

MOST_FILES = 2000  # in one fetch
_MOST_BYTES = 1 << 30  # in all; the oldest go first


class Spool:
    """`write` is a sink for `Host.run`. The file appears with the first output, and can be read while it grows."""

    def __init__(self, path: Path, limit: int, small: int) -> None:
        self.path, self._limit, self._small = path, limit, small
        self.size = 0
        self.cut = False  # output was dropped: past the limit, or on a full disk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Output too short for any excerpt to cut is not worth a file."""
        if self.size <= self._small:
            self.path.unlink(missing_ok=True)

    def write(self, data: bytes) -> None:
        if self.cut:
            return
        if self.size + len(data) > self._limit:
            data, self.cut = data[: self._limit - self.size], True
            data = data[: data.rfind(b"\n") + 1] or data  # half a secret can't be recognised and masked
        try:
            with os.fdopen(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
                self.size += file.write(data)
        except OSError:  # no reason to end the command
            self.cut = True


class Scratch:
    def __init__(self, config: Config) -> None:
        self._config, self._limit = config, config.limits.file_megabytes << 20
        # The same after a restart, since paths in it are part of conversations.
        bot = hashlib.sha256(os.fsencode(config.state_dir)).hexdigest()[:10]
        self._folder = Path(tempfile.gettempdir()).resolve() / f"planbot-{os.geteuid()}-{bot}"

    @property
    def folder(self) -> Path:
        """Checked each time: the temporary folder is shared, and systems clean it."""
        folder = self._folder
        if not any(map(folder.is_relative_to, (self._config.workspace, self._config.state_dir))):
            with suppress(OSError):
                folder.mkdir(mode=0o700, exist_ok=True)
                found = folder.lstat()
                if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077:
                    return folder
        raise Problem("hosts.scratch_unsafe", path=str(folder))

    def spool(self) -> Spool:
        path = self.folder / f"output-{secrets.token_hex(6)}.txt"
        return Spool(path, self._limit, small=self._config.limits.output_characters // 8)

    async def fetch(self, host: Host, path: str) -> str:
        """Copy a file or folder, and tell the model where to. Links inside a folder are named, not followed."""
        found, report = await host.stat(path), Report(1000)
        name = re.sub(r"[^\w.-]|^\.+$", "_", posixpath.basename(found.path) if found else "")[-50:] or "root"
        files = [("", found)] if found and found.kind != "folder" else await self._survey(host, path, report)
        if sum(entry.size for _, entry in files) > self._limit:
            raise self._too_big(path)
        await asyncio.to_thread(self.expire, self._config.retention.scratch_days)
        place = self.folder / f"{host.name[:50] or 'local'}-{secrets.token_hex(6)}"
        try:
            count, size = await self._copy_all(host, files, place / name, report)
        except BaseException as error:
            await asyncio.to_thread(shutil.rmtree, place, ignore_errors=True)
            if isinstance(error, OSError):
                raise Problem("hosts.file_failed", path=str(place), reason=error.strerror) from None
            raise
        done = f"Copied {count} file(s), {size:,} bytes, to {place / name} on this machine. Read it without `host`."
        return f"{done}\n{report.text('', 'More links were left out.' if report.full else '')}".strip()

    def expire(self, days: float) -> None:
        """Remove what is older, and what takes the folder past its size. It blocks."""
        entries = []
        for path in self.folder.iterdir():
            with suppress(OSError):
                inside = path.rglob("*") if stat.S_ISDIR(path.lstat().st_mode) else [path]
                entries.append((path.lstat().st_mtime, sum(each.lstat().st_size for each in inside), path))
        total = 0
        for modified, size, path in sorted(entries, reverse=True):
            total += size
            if total > max(_MOST_BYTES, 2 * self._limit) or modified < time.time() - days * 86400:
                shutil.rmtree(path, ignore_errors=True)
                with suppress(OSError):
                    path.unlink()

    async def _survey(self, host: Host, path: str, report: Report) -> list[tuple[str, FileInfo]]:
        files, seen = [], 0
        async for batch in walk(host, path, report, lambda _: True):
            files += [(name, entry) for name, entry in batch if entry.kind == "file"]
            for name, entry in batch:
                if entry.kind == "link":
                    report.add(f"Link not copied: {printable(name)} -> {printable(entry.target)}")
            if (seen := seen + len(batch)) > MOST_FILES:
                raise self._too_big(path)
        return files

    async def _copy_all(
        self, host: Host, files: list[tuple[str, FileInfo]], target: Path, report: Report
    ) -> tuple[int, int]:
        count = size = 0
        if not files:
            await asyncio.to_thread(target.mkdir, parents=True)
        for name, entry in files:
            if name and {"", ".", ".."} & set(name.split("/")):  # the names are the server's word
                continue
            try:
                data = await host.read(entry.path, limit=self._limit - size + 1)
            except Problem as problem:
                if not name:
                    raise
                report.skip(problem)
                continue
            count, size = count + 1, size + len(data)
            if size > self._limit:  # it grew, or it gave no size
                raise self._too_big(entry.path)
            await asyncio.to_thread((target / name).parent.mkdir, parents=True, exist_ok=True)
            await asyncio.to_thread((target / name).write_bytes, data)
        return count, size

    def _too_big(self, path: str) -> Problem:
        return Problem("hosts.too_big", path=printable(path), megabytes=self._limit >> 20, files=MOST_FILES)
