"""What every machine offers: commands, and files with links resolved and protected paths refused."""

import asyncio
import errno
import hashlib
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from bot.domain.problem import Problem
from bot.hosts.commands import Capture, Command, Outcome, check_command
from bot.hosts.files.disk import CHUNK, DAMAGED, Access, Content, Disk, FileInfo
from bot.hosts.files.hidden import HiddenPaths

LOCAL = ""  # this machine's name

# These look like regular files, but reading one waits, and takes the data away from its real reader.
_STREAMS = re.compile(r"/proc/kmsg|/sys/kernel/(debug/)?tracing/(.*/)?trace_pipe(_raw)?")
# The link reads "/" even for a container, so following it would silently name another file.
_PROCESS_ROOT = re.compile(r"/+proc/+[^/]+/+(task/+\d+/+)?root(/|$)")


class UnknownHostKey(Problem):
    """Nobody has vouched for the key of `host`, or of the jump host at `address`. An owner may: `Inventory.trust`."""

    def __init__(self, host: str, fingerprint: str, address: str = "", entry: str = "") -> None:
        super().__init__("hosts.unknown_key", host=host, fingerprint=fingerprint, address=address or host)
        self.host, self.fingerprint = host, fingerprint
        self.entry = entry  # the known_hosts line that would pin it


class ConnectionLost(Problem):
    """The connection ended while a command or a change was under way, so its outcome is unknown."""

    def __init__(self, host: str) -> None:
        super().__init__("hosts.dropped", host=host)


class NoShell(Problem):
    """The host runs no commands: the config forbids them, or the account has no shell."""


@dataclass(frozen=True)
class Place:
    """A path that has just been checked. Given in a path's stead, it saves doing that again."""

    given: str
    path: str  # resolved
    info: FileInfo | None
    has_folder: bool = False  # known to have


class Host(ABC):
    """Every expected failure is a Problem. An operation acts on the path that was checked, not the one given."""

    name: str
    hidden = HiddenPaths()  # an SSH host's; on this machine, `_protected` covers them
    _disk: Disk
    _home = ""

    async def run(
        self,
        command: str,
        *,
        seconds: float,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        keep: int = 64_000,
        sink: Callable[[bytes], None] | None = None,
        own: bool = False,
    ) -> Outcome:
        """Run with the account's full rights, in bash where there is one and else in sh.

        The deadline and cancellation both end the command and its children. `sink` gets all output as it comes.
        """
        check_command(command, env or {})
        return await self._run(Command(command, seconds, Capture(keep, sink), stdin, env or {}, own))

    async def resolve(self, path: str) -> str:
        """The absolute path with links followed. The file need not exist."""
        with self._explained(path):
            return await self._locate(await self._well_formed(path), follow=True)

    async def find(self, path: str | Place, *, follow: bool = True) -> Place:
        if isinstance(path, Place):
            return path
        with self._explained(path):
            absolute = await self._well_formed(path)
            seen = await self._disk.glance(absolute)
            real = absolute if seen else await self._locate(absolute, follow)
            if await self._out_of_reach([real], seen):
                raise Problem("hosts.protected", path=self.shown(path))
            if seen:
                return Place(path, real, seen if seen.path == real else None, has_folder=True)
            return Place(path, real, await self._describe(real))

    async def stat(self, path: str, *, follow: bool = True) -> FileInfo | None:
        return (await self.find(path, follow=follow)).info

    async def entries(self, path: str) -> list[FileInfo]:
        with self._explained(path):
            if (folder := _existing(await self.find(path))).kind != "folder":
                raise NotADirectoryError
            found = await self._disk.entries(folder.path)
            hidden = await self._out_of_reach([entry.path for entry in found])
            return sorted((entry for entry in found if entry.path not in hidden), key=lambda entry: entry.path)

    async def hidden_paths(self) -> list[str]:
        """What `hidden` names, and where that leads here."""
        with self._explained("/"):
            return await self.hidden.on(self._disk)

    def regular(self, place: Place) -> FileInfo:
        """Refuses all but a regular file."""
        with self._explained(place):
            if (found := _existing(place)).kind == "folder":
                raise IsADirectoryError
        if found.kind != "file" or _STREAMS.fullmatch(found.path):
            raise Problem("hosts.not_regular", path=self.shown(place.given))
        return found

    async def read(self, path: str | Place, *, limit: int, offset: int = 0) -> bytes:
        """At most `limit` bytes of a regular file."""
        found = self.regular(await self.find(path))
        with self._explained(path):
            return await self._disk.read(found.path, max(offset, 0), limit) if limit > 0 else b""

    async def read_whole(self, path: str | Place, megabytes: int) -> bytes | None:
        """For editing. None if there is no such file."""
        if (info := (place := await self.find(path)).info) is None:
            return None
        if info.size > (limit := megabytes * 2**20) or len(data := await self.read(place, limit=limit + 1)) > limit:
            raise Problem("runs.too_large", path=place.given, megabytes=megabytes)
        return data

    async def chunks(self, place: Place) -> AsyncIterator[bytes]:
        """A regular file, as far as it reached when it was found."""
        size = self.regular(place).size
        for offset in range(0, size, CHUNK):
            yield await self.read(place, limit=min(CHUNK, size - offset), offset=offset)

    async def digest(self, place: Place) -> str:
        """The SHA-256 of a regular file of any size."""
        with self._explained(place):
            if (found := self.regular(place)).size > CHUNK and (digest := await self._disk.digest(found)):
                return digest
        passed = hashlib.sha256()
        async for chunk in self.chunks(place):
            await asyncio.to_thread(passed.update, chunk)
        return passed.hexdigest()

    async def write(
        self, path: str | Place, data: bytes | Content, *, like: Access | None = None, keep: str = ""
    ) -> None:
        """Replace or create atomically, through links, with missing folders. Owner and mode stay, or follow `like`.

        The old file lives on at `keep`, a resolved path in the same folder.
        """
        with self._explained(path):
            if isinstance(path, str) and path.endswith("/"):
                raise IsADirectoryError
            place = await self.find(path)
            old = self.regular(place).access if place.info else None
            await self._disk.write(place.path, data, like or old, keep)

    async def delete(self, path: str | Place, *, keep: str = "") -> None:
        """Remove a file, a link (not its target) or an empty folder. With `keep`, it moves to that resolved path."""
        with self._explained(path):
            await self._disk.remove(_existing(await self.find(path, follow=False)), keep)

    async def close(self) -> None:  # noqa: B027
        """Drop the connection, if any. The next call opens a new one."""

    def hold(self, purpose: str) -> None:  # noqa: B027
        """Keep the connection, however long it is idle."""

    def release(self, purpose: str) -> None:  # noqa: B027
        """End that `hold`, if there is one."""

    @abstractmethod
    async def _run(self, command: Command) -> Outcome: ...

    @abstractmethod
    async def _protected(self, paths: list[str], seen: FileInfo | None = None) -> set[str]:
        """Those of the resolved `paths`, all in one folder, that are the bot's own.

        `seen` describes the first of them, or its folder.
        """

    async def _out_of_reach(self, paths: list[str], seen: FileInfo | None = None) -> set[str]:
        return await self.hidden.among(self._disk, paths) | await self._protected(paths, seen)

    async def _absolute(self, path: str) -> str:
        """A relative path starts at the account's home."""
        self._home = self._home or await self._disk.real_path(".")
        return posixpath.join(self._home, path[2:].lstrip("/") if path == "~" or path.startswith("~/") else path)

    async def _well_formed(self, path: str) -> str:
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", path) or len(path) > 4096:
            raise Problem("hosts.bad_path", path=ascii(path[:100]))
        absolute = await self._absolute(path)
        if _PROCESS_ROOT.match(absolute):
            raise Problem("hosts.protected", path=self.shown(path))
        return absolute

    async def _locate(self, absolute: str, follow: bool) -> str:
        folder, name = posixpath.split(absolute.rstrip("/"))
        if follow or name in ("", ".", ".."):
            return await self._follow(absolute, [])
        return posixpath.join(await self._follow(folder, []), name)

    async def _follow(self, path: str, links: list[str]) -> str:
        with suppress(FileNotFoundError, NotADirectoryError):
            return await self._disk.real_path(path)
        if len(links) > 40 or path.count("/") > 200:
            raise OSError(errno.ELOOP, "Too many levels of folders or symbolic links")
        folder, name = posixpath.split(path.rstrip("/"))
        if not name:
            return "/"
        folder = await self._follow(folder, links)
        path = posixpath.normpath(posixpath.join(folder, name))
        if (found := await self._describe(path)) and found.kind == "link":
            links.append(path)
            return await self._follow(posixpath.join(folder, found.target), links)
        return path

    async def _describe(self, path: str) -> FileInfo | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return await self._disk.describe(path)
        return None

    def shown(self, path: str) -> str:
        return printable(f"{self.name}:{path}" if self.name else path)

    @contextmanager
    def _explained(self, where: str | Place) -> Iterator[None]:
        path = where if isinstance(where, str) else where.given
        try:
            yield
        except FileNotFoundError:
            raise Problem("hosts.missing", path=self.shown(path)) from None
        except PermissionError:
            raise Problem("hosts.denied", path=self.shown(path)) from None
        except IsADirectoryError:
            raise Problem("hosts.is_folder", path=self.shown(path)) from None
        except (NotADirectoryError, FileExistsError):
            raise Problem("hosts.not_folder", path=self.shown(path)) from None
        except OSError as error:
            if error.errno == errno.ENOTEMPTY:
                raise Problem("hosts.not_empty", path=self.shown(path)) from None
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise Problem("files.disk_full", path=self.shown(path)) from None
            if error.errno == DAMAGED:
                raise Problem("files.damaged", path=self.shown(path)) from None
            raise Problem("hosts.file_failed", path=self.shown(path), reason=error.strerror or str(error)) from None


def _existing(place: Place) -> FileInfo:
    if not place.info:
        raise FileNotFoundError
    return place.info


def printable(name: str) -> str:
    """A file name on one line, whatever bytes it holds."""
    return name if name.isprintable() else repr(name)[1:-1]
