"""A host's files through its shell: for root's files, for hosts without SFTP, and for what SFTP can't keep."""

import errno
import os
import posixpath
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from bot.domain.package_data import data_script
from bot.domain.problem import Problem
from bot.hosts.commands import Capture, Command, Outcome
from bot.hosts.files.disk import CHUNK, DAMAGED, Access, Content, FileInfo, draft_name, file_info

_SECONDS = 120
_SLOWEST_DISK = 2 << 20  # bytes a second
_DESCRIBE, _LIST, _DIGEST, _WRITE = (
    data_script(f"hosts/files/{name}.sh") for name in ("describe", "list", "digest", "write")
)
_MOVE = 'rm -f -- "$2" && { mv -T -- "$1" "$2" 2>/dev/null || mv -- "$1" "$2"; }'  # BSD has no -T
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
    "no space left": errno.ENOSPC,
    "quota exceeded": errno.EDQUOT,
    "another checksum": DAMAGED,
}
_STARTED = b"started\n"

# Runs a command with the chunks as its input, for as long as it takes them. Its seconds count from the last one.
Feed = Callable[[Command, AsyncIterator[bytes]], Awaitable[Outcome]]


class ShellDisk:
    def __init__(
        self, run: Callable[[Command], Awaitable[Outcome]], sudo: Sequence[bool] = (False,), feed: Feed | None = None
    ) -> None:
        """`sudo` has an entry for each attempt. The next one is made when permission is refused."""
        self._run_command, self._sudo, self._feed = run, sudo, feed

    async def real_path(self, path: str) -> str:
        script = 'ls -dL -- "$1" >/dev/null && readlink -fn -- "$1"'
        return os.fsdecode(await self._run(script, path))

    async def glance(self, path: str) -> FileInfo | None:
        return None

    async def describe(self, path: str) -> FileInfo:
        return _parse(await self._run(_DESCRIBE + 'describe "$1"', path), "/")[0]

    async def entries(self, path: str) -> list[FileInfo]:
        return _parse(await self._run(_DESCRIBE + _LIST, path), path)

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        return await self._run(_READ, path, str(offset + 1), str(limit), keep=limit)

    async def digest(self, found: FileInfo) -> str | None:
        script = _DIGEST + 'true <"$1" && { digest <"$1" || true; }'
        return (await self._run(script, found.path, size=found.size)).decode(errors="replace")[:64] or None

    async def write(self, path: str, data: bytes | Content, like: Access | None, keep: str = "") -> None:
        try:
            await self._write(path, data, like or Access(), keep, in_place=False)
        except OSError as error:
            # A closed folder, an owner that we can't give, or a file in /proc: the file itself may be writable.
            if not like or error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT):
                raise
            await self._write(path, data, like, keep, in_place=True)

    async def remove(self, found: FileInfo, keep: str = "") -> None:
        script = _MOVE if keep else 'rmdir -- "$1"' if found.kind == "folder" else 'rm -f -- "$1"'
        await self._run(script, found.path, keep)

    async def identities(self, paths: list[str]) -> list[str]:
        """The device and inode of each path, as `device:inode`, or a dash."""
        script = 'for path; do stat -c %d:%i -- "$path" 2>/dev/null || echo -; done'
        found = []
        for start in range(0, len(paths), 100):
            found += (await self._run(script, *paths[start : start + 100])).decode().split()
        return found

    async def _write(self, path: str, data: bytes | Content, like: Access, keep: str, *, in_place: bool) -> None:
        owner = f"{like.uid}" * (like.uid >= 0) + f":{like.gid}" * (like.gid >= 0)
        how = path, owner, f"{like.mode:o}" * (like.mode >= 0), draft_name(path), "yes" * in_place, keep
        if isinstance(data, bytes):
            await self._run(_WRITE, *how, str(len(data)), stdin=data)
        else:
            what = str(data.size), data.digest, data.kept
            await self._run(_DIGEST + _WRITE, *how, *what, stdin=b"" if data.kept else data, size=data.size)

    async def _run(
        self, script: str, *arguments: str, stdin: bytes | Content = b"", keep: int = _LONGEST_LISTING, size: int = 0
    ) -> bytes:
        """`size` is that of a file which the script has to go through."""
        text = f"set -- {shlex.join(arguments)}; export LC_ALL=C; echo started; {script}"

        def command(sudo: bool) -> Command:
            line, seconds = f"sudo -n sh -c {shlex.quote(text)}" if sudo else text, _SECONDS + size / _SLOWEST_DISK
            return Command(line, seconds, Capture(keep + 4000, None), own=size <= CHUNK)

        for sudo in self._sudo[:-1]:
            with suppress(PermissionError):
                return await self._attempt(command(sudo), stdin)
        return await self._attempt(command(self._sudo[-1]), stdin)

    async def _attempt(self, command: Command, stdin: bytes | Content) -> bytes:
        if isinstance(stdin, bytes):
            outcome = await self._run_command(replace(command, stdin=stdin))
        elif self._feed and stdin.size > CHUNK:
            outcome = await _stream(self._feed, command, stdin.chunks())
        else:
            return await self._attempt(command, b"".join([chunk async for chunk in stdin.chunks()]))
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


async def _stream(feed: Feed, command: Command, source: AsyncIterator[bytes]) -> Outcome:
    """When the source fails the input ends early, and the script clears up before the failure is told."""
    failures: list[Problem] = []

    async def chunks() -> AsyncIterator[bytes]:
        try:
            async for chunk in source:
                yield chunk
        except Problem as problem:
            failures.append(problem)

    outcome = await feed(command, chunks())
    if failures:
        raise failures[0]
    return outcome


def _parse(output: bytes, folder: str) -> list[FileInfo]:
    facts, *names = os.fsdecode(output).split("\0")
    found = []
    for line, name, target in zip(facts.splitlines(), names[::2], names[1::2], strict=True):
        mode, size, uid, gid, modified = line.split()
        path = posixpath.join(folder, name)
        found.append(file_info(path, int(mode, 16), int(size), int(uid), int(gid), int(modified), target))
    return found
