"""This machine's files."""

import asyncio
import os
import stat
import subprocess
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from bot.hosts.commands import Command, Outcome
from bot.hosts.files.disk import Access, Content, FileInfo, file_info
from bot.hosts.files.shell_disk import ShellDisk

_CAREFULLY = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY  # the path may have become a link or a FIFO since its check


class LocalDisk:
    async def real_path(self, path: str) -> str:
        return await asyncio.to_thread(os.path.realpath, path, strict=True)

    async def glance(self, path: str) -> FileInfo | None:
        return None

    async def describe(self, path: str) -> FileInfo:
        return await asyncio.to_thread(_describe, Path(path))

    async def entries(self, path: str) -> list[FileInfo]:
        return await asyncio.to_thread(_entries, Path(path))

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        return await asyncio.to_thread(_read, path, offset, limit)

    async def digest(self, found: FileInfo) -> str | None:
        return None  # hashlib is faster than the programs

    async def write(self, path: str, data: bytes | Content, like: Access | None, keep: str = "") -> None:
        await ShellDisk(_run_to_the_end, feed=_feed).write(path, data, like, keep)

    async def remove(self, found: FileInfo, keep: str = "") -> None:
        if keep:
            await asyncio.to_thread(os.rename, found.path, keep)
        else:
            await asyncio.to_thread(os.rmdir if found.kind == "folder" else os.unlink, found.path)


def _describe(path: Path) -> FileInfo:
    found, target = path.lstat(), ""
    if stat.S_ISLNK(found.st_mode):
        with suppress(PermissionError):
            target = os.readlink(path)  # noqa: PTH115  (Path would tidy the target)
    return file_info(str(path), found.st_mode, found.st_size, found.st_uid, found.st_gid, found.st_mtime, target)


def _entries(folder: Path) -> list[FileInfo]:
    found = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            found.append(_describe(path))
    return found


def _read(path: str, offset: int, limit: int) -> bytes:
    parts = []
    with os.fdopen(os.open(path, os.O_RDONLY | _CAREFULLY), "rb", buffering=0) as file:
        if offset:
            file.seek(offset)
        while limit > 0 and (part := file.read(min(limit, 1 << 20))):
            parts.append(part)
            limit -= len(part)
    return b"".join(parts)


async def _run_to_the_end(command: Command) -> Outcome:
    """In a thread and a session of its own, so that neither a cancellation nor Ctrl-C cuts a write short."""
    words = "/bin/sh", "-c", command.text
    done = await asyncio.to_thread(
        subprocess.run, words, input=command.stdin, capture_output=True, env=_environment(), start_new_session=True
    )
    return Outcome(done.returncode, done.stdout, done.stderr, len(done.stdout + done.stderr))


async def _feed(command: Command, chunks: AsyncIterator[bytes]) -> Outcome:
    pipe, words = subprocess.PIPE, ("/bin/sh", "-c", command.text)
    process = await asyncio.create_subprocess_exec(
        *words, stdin=pipe, stdout=pipe, stderr=pipe, env=_environment(), start_new_session=True
    )
    assert process.stdin
    try:
        with suppress(ConnectionError):  # it has given up, and says why
            async for chunk in chunks:
                process.stdin.write(chunk)
                await process.stdin.drain()
        process.stdin.close()
        stdout, stderr = await process.communicate()
    except BaseException:
        process.stdin.close()
        with suppress(ProcessLookupError):
            process.terminate()  # the shell alone, which clears up once its program has ended
        await process.wait()
        raise
    return Outcome(process.returncode, stdout, stderr, len(stdout + stderr))


def _environment() -> dict[str, str]:
    return {"PATH": f"{os.defpath}:/usr/sbin:{os.getenv('PATH', '/sbin')}", "TMPDIR": os.getenv("TMPDIR", "")}
