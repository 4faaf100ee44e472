"""A host's files through its shell: for root's files, for hosts without SFTP, and for what SFTP can't keep."""

import errno
import os
import posixpath
import secrets
import shlex
from functools import cache
from pathlib import Path

from bot.hosts.commands import Capture
from bot.hosts.files.guarded import TEMPORARY, file_info
from bot.hosts.host import Access, FileInfo
from bot.hosts.ssh.shell import Shell

_SECONDS = 120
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
    def __init__(self, shell: Shell, *, sudo: bool) -> None:
        self._shell, self._sudo = shell, sudo

    async def real_path(self, path: str) -> str:
        script = 'ls -dL -- "$1" >/dev/null && readlink -fn -- "$1"'
        return os.fsdecode(await self._run(script, path))

    async def describe(self, path: str) -> FileInfo:
        return _parse(await self._run(_script("describe") + 'describe "$1"', path), "/")[0]

    async def entries(self, path: str) -> list[FileInfo]:
        return _parse(await self._run(_script("describe") + _script("list"), path), path)

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        return await self._run(_READ, path, str(offset + 1), str(limit), keep=limit)

    async def write(self, path: str, data: bytes, like: Access | None, *, in_place: bool = False) -> None:
        await self._run(*writing(path, data, like, in_place), stdin=data)

    async def remove(self, found: FileInfo) -> None:
        await self._run('rmdir -- "$1"' if found.kind == "folder" else 'rm -f -- "$1"', found.path)

    async def identities(self, paths: list[str]) -> list[str]:
        """The device and inode of each path, as `device:inode`, or a dash."""
        script = 'for path; do stat -c %d:%i -- "$path" 2>/dev/null || echo -; done'
        found = []
        for start in range(0, len(paths), 100):
            found += (await self._run(script, *paths[start : start + 100])).decode().split()
        return found

    async def _run(self, script: str, *arguments: str, stdin: bytes = b"", keep: int = _LONGEST_LISTING) -> bytes:
        words = ["sh", "-c", f"export LC_ALL=C; echo started; {script}", "sh", *arguments]
        command = shlex.join(["sudo", "-n", *words] if self._sudo else words)
        outcome = await self._shell.run(command, _SECONDS, stdin, {}, Capture(keep + 4000, None))
        if outcome.exit_code is None:
            raise OSError(errno.ETIMEDOUT, "Timed out")
        if not outcome.stdout.startswith(_STARTED):  # sudo refused
            raise PermissionError
        if outcome.cut:
            raise OSError(errno.EFBIG, "Too large")
        if not outcome.ok:
            raise failure(outcome.stderr)
        return outcome.stdout.removeprefix(_STARTED)


def writing(path: str, data: bytes, like: Access | None, in_place: bool) -> list[str]:
    """The script that writes a file, and its arguments."""
    like = like or Access()
    owner, mode = (
        f"{like.uid}" * (like.uid >= 0) + f":{like.gid}" * (like.gid >= 0),
        f"{like.mode:o}" * (like.mode >= 0),
    )
    return [_script("write"), path, str(len(data)), owner, mode, TEMPORARY + secrets.token_hex(8), "yes" * in_place]


def failure(stderr: bytes) -> OSError:
    reason = stderr.decode(errors="replace").strip().rpartition(": ")[2]
    return OSError(next((code for text, code in _ERRORS.items() if text in reason.lower()), 0), reason)


@cache
def _script(name: str) -> str:
    return (Path(__file__).parent / "scripts" / f"{name}.sh").read_text("utf-8")


def _parse(output: bytes, folder: str) -> list[FileInfo]:
    facts, *names = os.fsdecode(output).split("\0")
    found = []
    for line, name, target in zip(facts.splitlines(), names[::2], names[1::2], strict=True):
        mode, size, uid, gid, modified = line.split()
        path = posixpath.join(folder, name)
        found.append(file_info(path, int(mode, 16), int(size), int(uid), int(gid), int(modified), target))
    return found
