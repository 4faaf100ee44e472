"""A plan, as its file holds it. A host of "" is this machine."""

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True)
class Command:
    command: str


@dataclass(frozen=True)
class Write:
    path: str
    content: str
    eol: str = ""  # "lf" or "crlf"; without it, an existing file keeps its own
    mode: int | None = None
    owner: str = ""  # "user" or "user:group"


@dataclass(frozen=True)
class Edit:
    """Replace `old`, whole lines that occur once in the file. Lines are joined by "\\n", whatever the file uses."""

    path: str
    old: str
    new: str
    eol: str = ""
    mode: int | None = None
    owner: str = ""


Action = Command | Write | Edit


@dataclass(frozen=True)
class Step:
    text: str
    host: str = ""
    action: Action | None = None  # None is an open step, which the model carries out
    undo: str = ""
    timeout: int | None = None
    strict: bool = True  # any failing line or part of a pipe fails the command
    undo_strict: bool = True
    reload: bool = False  # it only makes a service read its files, so undoing it is doing it again
    no_undo: bool = False  # `undo=none`: the writer says that there is nothing to take back

    @property
    def command(self) -> str:
        return self.action.command if isinstance(self.action, Command) else ""


@dataclass(frozen=True)
class Check:
    text: str
    host: str = ""
    command: str = ""
    strict: bool = True


@dataclass(frozen=True)
class Dependency:
    """A file that the plan relies on but doesn't change."""

    path: str
    host: str = ""


@dataclass(frozen=True)
class Plan:
    title: str
    context: str
    steps: tuple[Step, ...]
    checks: tuple[Check, ...] = ()
    dependencies: tuple[Dependency, ...] = ()
    unclear_lists: tuple[int, ...] = ()  # the lines of headings whose list may be meant as steps, and is context


class State(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"
    REJECTED = "rejected"
    UNDONE = "undone"
    PARTLY_UNDONE = "partly_undone"
