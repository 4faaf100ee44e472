"""What this machine and an SSH host have in common. Every expected failure is a Problem."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from bot.domain.problem import Problem

LOCAL = ""  # this machine's name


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


@dataclass(frozen=True)
class Outcome:
    exit_code: int | None  # None when the deadline ended it
    stdout: bytes  # the start and the end, if there was more than `keep`
    stderr: bytes
    total_bytes: int
    cut: bool = False

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def text(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace")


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


class Host(Protocol):
    """A relative path starts at the workspace on this machine, and at the account's home on a host."""

    @property
    def name(self) -> str: ...

    @property
    def files_only(self) -> bool:
        """Whether the config forbids `run`."""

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

    async def resolve(self, path: str) -> str:
        """The absolute path with links followed. The file need not exist."""

    async def stat(self, path: str, *, follow: bool = True) -> FileInfo | None: ...

    async def entries(self, path: str) -> list[FileInfo]: ...

    async def read(self, path: str, *, limit: int, offset: int = 0) -> bytes:
        """At most `limit` bytes of a regular file."""

    async def write(self, path: str, data: bytes, *, like: Access | None = None) -> None:
        """Replace or create atomically, through links, with missing folders. Owner and mode stay, or follow `like`."""

    async def delete(self, path: str) -> None:
        """Remove a file, a link (not its target) or an empty folder."""

    async def close(self) -> None:
        """Drop the connection, if any. The next call opens a new one."""
