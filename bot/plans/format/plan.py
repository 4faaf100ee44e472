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


@dataclass(frozen=True)
class Copy:
    """Stream the file `source` from `source_host` to `path`."""

    path: str
    source: str
    source_host: str = ""
    mode: int | None = None
    owner: str = ""


@dataclass(frozen=True)
class Reboot:
    pass


Action = Command | Write | Edit | Copy | Reboot
ASK_AFTER_FIRST = "first"  # a value of `pause`


@dataclass(frozen=True)
class Step:
    text: str
    host: str = ""  # a host, a group, or a list of them with commas
    action: Action | None = None  # None is an open step, which the model carries out
    undo: str = ""
    timeout: int | None = None
    strict: bool = True  # any failing line or part of a pipe fails the command
    undo_strict: bool = True
    reload: bool = False  # it only makes a service read its files, so undoing it is doing it again
    no_undo: bool = False  # `undo=none`: the writer says that there is nothing to take back
    via: str = ""  # the host on which it runs, on behalf of each of its own
    waves: str = ""  # this and `pause` are as written, on a stage's first step
    pause: str = ""
    wait: int | None = None  # for how many seconds its command, a read, is tried
    unless: str = ""  # a read; where it passes, the step is not needed
    save: str = ""  # the name under which its output is kept

    @property
    def path(self) -> str:
        return self.action.path if isinstance(self.action, Write | Edit | Copy) else ""

    @property
    def command(self) -> str:
        return self.action.command if isinstance(self.action, Command) else ""


@dataclass(frozen=True)
class Check:
    text: str
    host: str = ""
    command: str = ""
    strict: bool = True
    via: str = ""
    wait: int | None = None

    @property
    def as_step(self) -> Step:
        action = Command(self.command) if self.command else None
        return Step(self.text, self.host, action, strict=self.strict, via=self.via, wait=self.wait)


@dataclass(frozen=True)
class Parameter:
    name: str
    about: str = ""
    pattern: str = ""
    choices: tuple[str, ...] = ()
    default: str | None = None
    value: str | None = None
    label: str = ""  # the label that gives its value when the runbook answers an alert

    @property
    def given(self) -> str | None:
        return self.default if self.value is None else self.value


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
    parameters: tuple[Parameter, ...] = ()
    alerts: tuple[str, ...] = ()  # those that it answers as a runbook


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
