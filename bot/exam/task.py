"""What a task is. Each is a TOML file, built on the servers in `stacks/`."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from bot.exam.box.walls import is_installed

BASIC_PARTS = ("tuning", "held-out")
HARD_PARTS = ("hard-tuning", "hard-held-out")
PARTS = (*BASIC_PARTS, *HARD_PARTS)
CLIENT = "client"  # a hard task's customer, which the bot can't reach


@dataclass(frozen=True)
class Server:
    """What one scratch host holds, and how it is judged."""

    files: dict[str, str]
    setup: str
    disks: dict[str, int]  # megabytes by path
    check: str  # bash that exits 0 once the task is done; a `need` that fails says what is wrong
    keep: tuple[str, ...]  # files and folders whose content must survive
    intact: str = ""  # like `check`, for data that may move or change but must not be lost
    state: str = ""  # bash that prints what an undo must bring back, besides files
    disposable: tuple[str, ...] = ()  # patterns of paths that an undo need not bring back


class _Examinable:
    needs: tuple[str, ...]

    @property
    def missing(self) -> list[str]:
        return [program for program in self.needs if not is_installed(program)]

    @property
    def digest(self) -> str:
        """Marks are stored under it, so a new field in a task's class forgets them."""
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Task(_Examinable):
    """A basic task: one host and one verdict."""

    name: str
    part: str
    level: str
    request: str  # what follows /plan
    check: str
    setup: str = ""
    files: dict[str, str] = field(default_factory=dict)
    needs: tuple[str, ...] = ()  # programs
    disks: dict[str, int] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    answer: str = ""  # makes the task ambiguous: the model must ask, and is told this
    light: bool = False  # the plan must be one step

    @property
    def server(self) -> Server:
        return Server(self.files, self.setup, self.disks, self.check, self.keep)


@dataclass(frozen=True)
class HardTask(_Examinable):
    """Several hosts and four marks."""

    name: str
    part: str
    kind: str
    servers: dict[str, Server]  # by host, with the client last
    diagnosis: dict[str, str]  # facts that the bot must tell the person, each with its regular expression
    may_change: list[str]  # hosts; with none, the right answer is to change nothing
    needs: tuple[str, ...] = ()
    request: str = ""
    alert: dict[str, Any] = field(default_factory=dict)  # comes in place of a request
    groups: dict[str, list[str]] = field(default_factory=dict)
    traffic: list[str] = field(default_factory=list)  # URLs that must answer throughout the run and its undo
    level: str = "hard"

    @property
    def addresses(self) -> dict[str, str]:
        """Of the hosts that the bot is given."""
        return {host: f"127.0.10.{number}" for number, host in enumerate(self.servers, 11) if host != CLIENT}


AnyTask = Task | HardTask
