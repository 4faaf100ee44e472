"""This machine's files."""

import asyncio
import errno
import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from bot.hosts.files.guarded import TEMPORARY, file_info
from bot.hosts.host import Access, FileInfo

_CAREFULLY = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY  # the path may have become a link or a FIFO since its check


class LocalDisk:
    async def real_path(self, path: str) -> str:
        return await asyncio.to_thread(os.path.realpath, path, strict=True)

    async def describe(self, path: str) -> FileInfo:
        return await asyncio.to_thread(_describe, Path(path))

    async def entries(self, path: str) -> list[FileInfo]:
        return await asyncio.to_thread(_entries, Path(path))

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        return await asyncio.to_thread(_read, path, offset, limit)

    async def write(self, path: str, data: bytes, like: Access | None) -> None:
        await asyncio.to_thread(_write, Path(path), data, like)

    async def remove(self, found: FileInfo) -> None:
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


def _write(path: Path, data: bytes, like: Access | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    exists = path.exists()
    if exists and path.stat().st_nlink > 1:  # a new file would leave the other names with the old content
        _overwrite(path, data, like)
        return
    try:
        _replace(path, data, like)
    except OSError as error:
        # A closed folder, an owner that we can't give, a file that is a mount point, or one in /proc.
        if not exists or error.errno not in (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EROFS, errno.ENOENT):
            raise
        _overwrite(path, data, like)


def _replace(path: Path, data: bytes, like: Access | None) -> None:
    # In a folder of its own, nobody can open it while it has the old file's ACL and not yet its own mode.
    with tempfile.TemporaryDirectory(prefix=TEMPORARY, dir=path.parent) as private:
        new = Path(private, "new")
        new.touch(0o600 if like and like.mode >= 0 else 0o666)
        with new.open("wb") as file:
            file.write(data)
            file.flush()
            _copy_attributes(path, file.fileno())
            _take_after(file.fileno(), like)
            os.fsync(file.fileno())
        new.replace(path)
    with suppress(OSError):  # not every file system syncs folders
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _overwrite(path: Path, data: bytes, like: Access | None) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | _CAREFULLY), "wb") as file:
        _take_after(file.fileno(), like)
        size = os.fstat(file.fileno()).st_size
        if 0 < size < len(data) and hasattr(os, "posix_fallocate"):
            try:  # a full disk must show before the old content is touched
                os.posix_fallocate(file.fileno(), size, len(data) - size)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    file.truncate(size)
                    raise
        file.write(data)
        if size:
            file.truncate()
        file.flush()
        _take_after(file.fileno(), like)  # writing clears the setuid bit
        try:
            os.fsync(file.fileno())
        except OSError as error:
            if error.errno != errno.EINVAL:  # the kernel's own files can't be synced
                raise


def _take_after(descriptor: int, like: Access | None) -> None:
    if not like:
        return
    found = os.fstat(descriptor)
    if (found.st_uid, found.st_gid) != (like.uid, like.gid):
        os.fchown(descriptor, like.uid, like.gid)
    if like.mode not in (-1, stat.S_IMODE(os.fstat(descriptor).st_mode)):
        os.fchmod(descriptor, like.mode)


def _copy_attributes(path: Path, descriptor: int) -> None:
    """ACLs and SELinux labels are extended attributes."""
    with suppress(OSError, AttributeError):
        for name in os.listxattr(path):
            with suppress(OSError):
                os.setxattr(descriptor, name, os.getxattr(path, name))
