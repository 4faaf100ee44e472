"""What a host needs of a way to reach its files."""

import errno
import hashlib
import os
import secrets
import stat
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Literal, Protocol

TEMPORARY = ".planbot-"  # the dot keeps a half-written file out of `include conf.d/*`
CHUNK = 2 << 20  # a larger file passes through the bot in pieces of this size
DAMAGED = errno.EBADMSG  # what arrived has another checksum

_KINDS: dict[int, Literal["file", "folder", "link"]] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "link",
}


@dataclass(frozen=True)
class Access:
    """A file's permission bits and owner. What is -1 is left as a new file gets it."""

    mode: int = -1
    uid: int = -1
    gid: int = -1


@dataclass(frozen=True)
class FileInfo:
    path: str  # absolute
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int  # permission bits
    uid: int
    gid: int
    modified: float
    target: str = ""  # a link's

    @property
    def access(self) -> Access:
        return Access(self.mode, self.uid, self.gid)


@dataclass(frozen=True)
class Content:
    """What a file is to hold. It takes the file's place only if it arrives with this SHA-256."""

    size: int
    digest: str
    chunks: Callable[[], AsyncIterator[bytes]]  # from the start, each time
    kept: str = ""  # a file on the same disk that holds it, and is moved into place instead


class Disk(Protocol):
    """Unguarded access to absolute paths. Failures are OSErrors."""

    async def real_path(self, path: str) -> str: ...

    async def glance(self, path: str) -> FileInfo | None:
        """A shortcut for a path with no links: what is there, or else its folder. None says nothing."""

    async def describe(self, path: str) -> FileInfo:
        """A link is not followed."""

    async def entries(self, path: str) -> list[FileInfo]: ...

    async def read(self, path: str, offset: int, limit: int) -> bytes: ...

    async def digest(self, found: FileInfo) -> str | None:
        """The file's SHA-256, if the host can work it out by itself."""

    async def write(self, path: str, data: bytes | Content, like: Access | None, keep: str = "") -> None:
        """The old file lives on at `keep`, a path in the same folder."""

    async def remove(self, found: FileInfo, keep: str = "") -> None: ...


def draft_name(path: str) -> str:
    """All before the last dash is the same for each attempt, so that one can clear what another has left."""
    return f"{TEMPORARY}{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}-{secrets.token_hex(8)}"


def file_info(path: str, mode: int, size: int, uid: int, gid: int, modified: float, target: str = "") -> FileInfo:
    return FileInfo(path, _KINDS.get(stat.S_IFMT(mode), "other"), size, stat.S_IMODE(mode), uid, gid, modified, target)
