"""A run: a spec, and the journal of what has come of each of its tasks."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field

from bot.domain.chat import Address
from bot.i18n.texts import Texts
from bot.runs.spec import Kind, Spec, Task
from bot.store.tables import RunState

UNDER_WAY = (RunState.WORKING, RunState.ASKING, RunState.DELEGATED)
RESUMABLE = (RunState.FAILED, RunState.STOPPED, RunState.INTERRUPTED)
_STORED_APART = Field(exclude=True)


class Purpose(StrEnum):
    RUN = "run"
    UNDO = "undo"
    REDO = "redo"


class Progress(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    UNCHANGED = "unchanged"  # it was in place already
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    STOPPED = "stopped"
    UNKNOWN = "unknown"
    SKIPPED = "skipped"
    NOT_RUN = "not_run"  # an open step in which the model changed nothing
    ROLLED_BACK = "rolled_back"
    KEPT = "kept"  # an undo left the file as it found it
    MANUAL = "manual"


_SETTLED = (Progress.DONE, Progress.UNCHANGED, Progress.SKIPPED, Progress.KEPT, Progress.MANUAL)


@dataclass(frozen=True)
class Entry:
    position: int
    task: Annotated[Task, _STORED_APART]
    progress: Progress = Progress.WAITING
    tries: int = 0  # that may have changed something
    began_at: float = 0
    decision: str = ""  # what a person chose for it, until that has been done
    busy_until: float = 0  # until when something of it may be at work on the host
    folder: str = ""  # where its process reports, on the host
    timer: str = ""  # the folder of a rollback timer whose verdict is not known yet
    unarmed: bool = False  # its timer could not be armed
    exit_code: int | None = None
    output: str = ""
    difference: str = ""
    left: str = ""  # the fingerprint of its file afterwards
    only_files: bool = False  # an open step in which the model ran no command
    unreached: bool = False  # its host did not answer before the run
    left_out: Progress | None = None  # how it stood when a person left its host out
    saved: str | None = None  # its output, for a step with `save`
    boot: str = ""  # the boot id from before its reboot
    note: str = ""  # Markdown in the run's language
    cause: str = ""  # the same in English, for the model

    @property
    def settled(self) -> bool:
        return self.progress in _SETTLED and not self.timer

    @property
    def failed(self) -> bool:
        return self.progress in (Progress.FAILED, Progress.TIMED_OUT)

    @property
    def in_doubt(self) -> bool:
        return self.progress in (Progress.RUNNING, Progress.UNKNOWN) or bool(self.timer)

    def afresh(self, decision: str = "") -> "Entry":
        return Entry(self.position, self.task, tries=self.tries, decision=decision)


@dataclass(frozen=True)
class Run:
    id: int
    spec: Annotated[Spec, _STORED_APART]
    entries: Annotated[tuple[Entry, ...], _STORED_APART]
    address: Address
    language: str
    person: str  # whose go-ahead it is working on
    started_at: float
    revision: int = 0
    state: RunState = RunState.WORKING
    purpose: Purpose = Purpose.RUN
    parent: int = 0  # the run that an undo or redo is about
    review: bool = False
    with_model: bool = False  # one can be asked for the cause of a failure
    spent: bool = False  # whether it has taken its approval, and so may have changed things
    approvers: tuple[str, ...] = ()
    baseline: str = ""  # the fingerprints to compare before it goes on
    holding: bool = False  # its hosts' lock
    lease_until: float = 0  # keeps the lock while no job does
    folders: dict[str, str] = field(default_factory=dict)  # its private folder on each host
    machine: str = ""  # the mark of the one on which it began
    round: int = 0  # how often it has been resumed
    released: int = 0  # the last wave whose pause is over
    pause_ends: float = 0
    moved: str = ""  # in an undo, the changed addresses that a person has been told of
    ended_at: float = 0
    receipt: str = ""
    tokens: int = 0
    cost: float = 0

    @property
    def slug(self) -> str:
        return self.spec.slug

    @property
    def texts(self) -> Texts:
        return Texts(self.language, self.address.platform)

    @property
    def steps(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.task.kind is not Kind.CHECK]

    @property
    def hosts(self) -> set[str]:
        """Those that it locks."""
        return {host for task in self.spec.steps for host in (task.host, task.subject)}

    @property
    def bound_to(self) -> str | None:
        """The machine to go on from, if it has steps with no host and has begun."""
        is_local = any("" in task.hosts for task in self.spec.steps if task.kind is not Kind.WAIT)
        return self.machine if self.spent and is_local else None

    def having(self, *changed: Entry) -> Self:
        entries = list(self.entries)
        for entry in changed:
            entries[entry.position] = entry
        return replace(self, entries=tuple(entries))

    def with_outputs(self, entry: Entry) -> Entry:
        """With the outputs that its task uses, as far as they have been saved. An undo's tasks bring their own."""
        if not (task := entry.task).outputs or self.purpose is not Purpose.RUN:
            return entry
        saved = {key: self.entries[position].saved for key, position in task.outputs.items()}
        known = {key: value for key, value in saved.items() if value is not None}
        return replace(entry, task=replace(task, values=task.values | known))


def blank_journal(spec: Spec) -> tuple[Entry, ...]:
    return tuple(
        Entry(position, task, Progress.MANUAL if task.is_manual else Progress.WAITING)
        for position, task in enumerate(spec.tasks)
    )


def snapshot_scope(run: int, position: int) -> str:
    """Where an entry's snapshots are kept."""
    return f"run:{run}:{position + 1}"
