"""What a host needs of a way to reach its files."""

import stat
from dataclasses import dataclass
from typing import Literal, Protocol

TEMPORARY = ".planbot-"  # the dot keeps a half-written file out of `include conf.d/*`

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
