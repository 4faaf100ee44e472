"""A host's files through its shell: for root's files, for hosts without SFTP, and for what SFTP can't keep."""

import errno
import os
import posixpath
import secrets
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from bot.domain.package_data import data_script
from bot.hosts.commands import Capture, Command, Outcome
from bot.hosts.files.disk import TEMPORARY, Access, FileInfo, file_info

_SECONDS = 120
_DESCRIBE, _LIST, _WRITE = (data_script(f"hosts/files/{name}.sh") for name in ("describe", "list", "write"))
_LONGEST_LISTING = 32 << 20
_READ = 'true <"$1" && tail -c "+$2" -- "$1" | head -c "$3"'
_ERRORS = {
    "permission denied": errno.EACCES,
    "not permitted": errno.EPERM,
    "not a directory": errno.ENOTDIR,
    "file exists": errno.ENOTDIR,
    "no such file": errno.ENOENT,
    "directory nonexistent": errno.ENOENT,
    "not empty": errno.ENOTEMPTY,
    "read-only file system": errno.EROFS,
}
_STARTED = b"started\n"


class ShellDisk:
    def __init__(self, run: Callable[[Command], Awaitable[Outcome]], sudo: Sequence[bool] = (False,)) -> None:
        """`sudo` has an entry for each attempt. The next one is made when permission is refused."""
        self._run_command, self._sudo = run, sudo

    async def real_path(self, path: str) -> str:
        script = 'ls -dL -- "$1" >/dev/null && readlink -fn -- "$1"'
        return os.fsdecode(await self._run(script, path))

    async def describe(self, path: str) -> FileInfo:
        return _parse(await self._run(_DESCRIBE + 'describe "$1"', path), "/")[0]

    async def entries(self, path: str) -> list[FileInfo]:
        return _parse(await self._run(_DESCRIBE + _LIST, path), path)

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        return await self._run(_READ, path, str(offset + 1), str(limit), keep=limit)

    async def write(self, path: str, data: bytes, like: Access | None) -> None:
        try:
            await self._write(path, data, like or Access(), in_place=False)
        except OSError as error:
            # A closed folder, an owner that we can't give, or a file in /proc: the file itself may be writable.
            if not like or error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT):
                raise
            await self._write(path, data, like, in_place=True)

    async def remove(self, found: FileInfo) -> None:
        await self._run('rmdir -- "$1"' if found.kind == "folder" else 'rm -f -- "$1"', found.path)

    async def identities(self, paths: list[str]) -> list[str]:
        """The device and inode of each path, as `device:inode`, or a dash."""
        script = 'for path; do stat -c %d:%i -- "$path" 2>/dev/null || echo -; done'
        found = []
        for start in range(0, len(paths), 100):
            found += (await self._run(script, *paths[start : start + 100])).decode().split()
        return found

    async def _write(self, path: str, data: bytes, like: Access, *, in_place: bool) -> None:
        owner = f"{like.uid}" * (like.uid >= 0) + f":{like.gid}" * (like.gid >= 0)
        mode, name = f"{like.mode:o}" * (like.mode >= 0), TEMPORARY + secrets.token_hex(8)
        await self._run(_WRITE, path, str(len(data)), owner, mode, name, "yes" * in_place, stdin=data)

    async def _run(self, script: str, *arguments: str, stdin: bytes = b"", keep: int = _LONGEST_LISTING) -> bytes:
        command = shlex.join(["sh", "-c", f"export LC_ALL=C; echo started; {script}", "sh", *arguments])
        for sudo in self._sudo[:-1]:
            with suppress(PermissionError):
                return await self._attempt("sudo -n " * sudo + command, stdin, keep)
        return await self._attempt("sudo -n " * self._sudo[-1] + command, stdin, keep)

    async def _attempt(self, command: str, stdin: bytes, keep: int) -> bytes:
        outcome = await self._run_command(Command(command, _SECONDS, Capture(keep + 4000, None), stdin))
        if outcome.exit_code is None:
            raise OSError(errno.ETIMEDOUT, "Timed out")
        if not outcome.stdout.startswith(_STARTED):  # sudo refused
            raise PermissionError(errno.EACCES, "Permission denied")
        if outcome.cut:
            raise OSError(errno.EFBIG, "Too large")
        if not outcome.ok:
            reason = outcome.stderr.decode(errors="replace").strip().rpartition(": ")[2]
            raise OSError(next((code for text, code in _ERRORS.items() if text in reason.lower()), 0), reason)
        return outcome.stdout.removeprefix(_STARTED)


def _parse(output: bytes, folder: str) -> list[FileInfo]:
    facts, *names = os.fsdecode(output).split("\0")
    found = []
    for line, name, target in zip(facts.splitlines(), names[::2], names[1::2], strict=True):
        mode, size, uid, gid, modified = line.split()
        path = posixpath.join(folder, name)
        found.append(file_info(path, int(mode, 16), int(size), int(uid), int(gid), int(modified), target))
    return found
