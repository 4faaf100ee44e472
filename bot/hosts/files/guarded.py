"""The file operations of every host: links resolved, protected paths refused, errors put into words."""

import errno
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, Protocol

from bot.domain.problem import Problem
from bot.hosts.host import Access, FileInfo

TEMPORARY = ".planbot-"  # the dot keeps a half-written file out of `include conf.d/*`

_KINDS: dict[int, Literal["file", "folder", "link"]] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "link",
}
# These look like regular files, but reading one waits, and takes the data away from its real reader.
_STREAMS = re.compile(r"/proc/kmsg|/sys/kernel/(debug/)?tracing/(.*/)?trace_pipe(_raw)?")
# The link reads "/" even for a container, so following it would silently name another file.
_PROCESS_ROOT = re.compile(r"/+proc/+[^/]+/+(task/+\d+/+)?root(/|$)")


class Disk(Protocol):
    """Unguarded access to absolute paths. Failures are OSErrors."""

    async def real_path(self, path: str) -> str: ...

    async def describe(self, path: str) -> FileInfo:
        """A link is not followed."""

    async def entries(self, path: str) -> list[FileInfo]: ...

    async def read(self, path: str, offset: int, limit: int) -> bytes: ...

    async def write(self, path: str, data: bytes, like: Access | None) -> None: ...

    async def remove(self, found: FileInfo) -> None: ...


def file_info(path: str, mode: int, size: int, uid: int, gid: int, modified: float, target: str = "") -> FileInfo:
    return FileInfo(path, _KINDS.get(stat.S_IFMT(mode), "other"), size, stat.S_IMODE(mode), uid, gid, modified, target)


class GuardedFiles(ABC):
    """An operation acts on the very path that was checked, never on the one that was given."""

    name: str
    _disk: Disk

    @abstractmethod
    async def _absolute(self, path: str) -> str: ...

    @abstractmethod
    async def _protected(self, paths: list[str]) -> set[str]:
        """Those of the resolved `paths`, all in one folder, that are the bot's own."""

    async def resolve(self, path: str) -> str:
        with self._explained(path):
            return await self._locate(path, follow=True)

    async def stat(self, path: str, *, follow: bool = True) -> FileInfo | None:
        with self._explained(path):
            return await self._describe(await self._admit(path, follow=follow))

    async def entries(self, path: str) -> list[FileInfo]:
        with self._explained(path):
            real = await self._admit(path)
            if (await self._disk.describe(real)).kind != "folder":
                raise NotADirectoryError
            found = await self._disk.entries(real)
            hidden = await self._protected([entry.path for entry in found])
            return sorted((entry for entry in found if entry.path not in hidden), key=lambda entry: entry.path)

    async def read(self, path: str, *, limit: int, offset: int = 0) -> bytes:
        with self._explained(path):
            real = await self._admit(path)
            self._require_file(await self._disk.describe(real), path)
            return await self._disk.read(real, max(offset, 0), limit) if limit > 0 else b""

    async def write(self, path: str, data: bytes, *, like: Access | None = None) -> None:
        with self._explained(path):
            if path.endswith("/"):
                raise IsADirectoryError
            real = await self._admit(path)
            if old := await self._describe(real):
                self._require_file(old, path)
            await self._disk.write(real, data, like or (old.access if old else None))

    async def delete(self, path: str) -> None:
        with self._explained(path):
            await self._disk.remove(await self._disk.describe(await self._admit(path, follow=False)))

    async def _admit(self, path: str, *, follow: bool = True) -> str:
        real = await self._locate(path, follow)
        if await self._protected([real]):
            raise Problem("hosts.protected", path=self._shown(path))
        return real

    async def _locate(self, path: str, follow: bool) -> str:
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", path) or len(path) > 4096:
            raise Problem("hosts.bad_path", path=ascii(path[:100]))
        absolute = await self._absolute(path)
        if _PROCESS_ROOT.match(absolute):
            raise Problem("hosts.protected", path=self._shown(path))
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

    def _require_file(self, found: FileInfo, path: str) -> None:
        if found.kind == "folder":
            raise IsADirectoryError
        if found.kind != "file" or _STREAMS.fullmatch(found.path):
            raise Problem("hosts.not_regular", path=self._shown(path))

    def _shown(self, path: str) -> str:
        return printable(f"{self.name}:{path}" if self.name else path)

    @contextmanager
    def _explained(self, path: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise Problem("hosts.missing", path=self._shown(path)) from None
        except PermissionError:
            raise Problem("hosts.denied", path=self._shown(path)) from None
        except IsADirectoryError:
            raise Problem("hosts.is_folder", path=self._shown(path)) from None
        except (NotADirectoryError, FileExistsError):
            raise Problem("hosts.not_folder", path=self._shown(path)) from None
        except OSError as error:
            if error.errno == errno.ENOTEMPTY:
                raise Problem("hosts.not_empty", path=self._shown(path)) from None
            raise Problem("hosts.file_failed", path=self._shown(path), reason=error.strerror or str(error)) from None


def printable(name: str) -> str:
    """A file name on one line, whatever bytes it holds."""
    return name if name.isprintable() else repr(name)[1:-1]
