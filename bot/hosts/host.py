"""What every machine offers: commands, and files with links resolved and protected paths refused."""

import errno
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from bot.domain.problem import Problem
from bot.hosts.commands import Capture, Command, Outcome, check_command
from bot.hosts.files.disk import Access, Disk, FileInfo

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


class Host(ABC):
    """Every expected failure is a Problem. An operation acts on the path that was checked, not the one given."""

    name: str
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
    ) -> Outcome:
        """Run with the account's full rights, in bash where there is one and else in sh.

        The deadline and cancellation both end the command and its children. `sink` gets all output as it comes.
        """
        check_command(command, env or {})
        return await self._run(Command(command, seconds, Capture(keep, sink), stdin, env or {}))

    async def resolve(self, path: str) -> str:
        """The absolute path with links followed. The file need not exist."""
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
        """At most `limit` bytes of a regular file."""
        with self._explained(path):
            real = await self._admit(path)
            self._require_file(await self._disk.describe(real), path)
            return await self._disk.read(real, max(offset, 0), limit) if limit > 0 else b""

    async def read_whole(self, path: str, megabytes: int) -> bytes | None:
        """For editing. None if there is no such file."""
        if (info := await self.stat(path)) is None:
            return None
        if info.size > (limit := megabytes * 2**20) or len(data := await self.read(path, limit=limit + 1)) > limit:
            raise Problem("runs.too_large", path=path, megabytes=megabytes)
        return data

    async def write(self, path: str, data: bytes, *, like: Access | None = None) -> None:
        """Replace or create atomically, through links, with missing folders. Owner and mode stay, or follow `like`."""
        with self._explained(path):
            if path.endswith("/"):
                raise IsADirectoryError
            real = await self._admit(path)
            if old := await self._describe(real):
                self._require_file(old, path)
            await self._disk.write(real, data, like or (old.access if old else None))

    async def delete(self, path: str) -> None:
        """Remove a file, a link (not its target) or an empty folder."""
        with self._explained(path):
            await self._disk.remove(await self._disk.describe(await self._admit(path, follow=False)))

    async def close(self) -> None:  # noqa: B027
        """Drop the connection, if any. The next call opens a new one."""

    @abstractmethod
    async def _run(self, command: Command) -> Outcome: ...

    @abstractmethod
    async def _protected(self, paths: list[str]) -> set[str]:
        """Those of the resolved `paths`, all in one folder, that are the bot's own."""

    async def _absolute(self, path: str) -> str:
        """A relative path starts at the account's home."""
        self._home = self._home or await self._disk.real_path(".")
        return posixpath.join(self._home, path[2:].lstrip("/") if path == "~" or path.startswith("~/") else path)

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
