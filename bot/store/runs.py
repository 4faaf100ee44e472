"""Runs, and the journal of what each one set out to do and what came of it."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

from sqlalchemy import Boolean, Column, ColumnElement, Double, Integer, Table, Text, bindparam, select

from bot.domain.chat import Address
from bot.store.schema import Json, Serial, Tx, dump, load, metadata

runs = Table(
    "runs",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("slug", Text, nullable=False, index=True),
    Column("stage", Text, nullable=False, index=True),
    Column("holding", Boolean, nullable=False, index=True),
    Column("detail", Json, nullable=False),
    Column("spec", Json),
    sqlite_autoincrement=True,
)

run_entries = Table(
    "run_entries",
    metadata,
    Column("run", Serial, primary_key=True, autoincrement=False),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("busy_until", Double, nullable=False, index=True),
    Column("detail", Json, nullable=False),
)


class Purpose(StrEnum):
    RUN = "run"
    UNDO = "undo"
    REDO = "redo"


class Stage(StrEnum):
    WORKING = "working"  # a job has it
    ASKING = "asking"  # about drift, or before a step under review
    DELEGATED = "delegated"  # the model has an open step
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"
    UNDONE = "undone"
    CANCELLED = "cancelled"  # before its approval was spent


UNDER_WAY = (Stage.WORKING, Stage.ASKING, Stage.DELEGATED)
RESUMABLE = (Stage.FAILED, Stage.STOPPED, Stage.INTERRUPTED)


class Task(StrEnum):
    COMMAND = "command"
    FILE = "file"
    OPEN = "open"
    CHECK = "check"
    RESTORE = "restore"


class Progress(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    STOPPED = "stopped"
    UNKNOWN = "unknown"
    SKIPPED = "skipped"
    NOT_RUN = "not_run"  # an open step in which the model changed nothing
    ROLLED_BACK = "rolled_back"
    KEPT = "kept"  # an undo left someone's later edit in place
    MANUAL = "manual"  # has no command, so it is up to a person


@dataclass(frozen=True)
class Entry:
    position: int
    task: Task
    number: int  # of the step or check in the plan
    text: str
    host: str
    command: str = ""
    seconds: int = 0
    progress: Progress = Progress.WAITING
    tries: int = 0
    busy_until: float = 0  # until when something of it may be at work on the host
    folder: str = ""  # where its process reports, on the host
    timer: str = ""  # the folder of a rollback timer whose verdict is not known yet
    unarmed: bool = False  # its timer could not be armed
    exit_code: int | None = None
    output: str = ""
    difference: str = ""
    note: str = ""  # Markdown in the run's language
    cause: str = ""  # the same in English, for the model

    @property
    def settled(self) -> bool:
        return self.progress in (Progress.DONE, Progress.SKIPPED, Progress.KEPT, Progress.MANUAL) and not self.timer

    @property
    def in_doubt(self) -> bool:
        return self.progress in (Progress.RUNNING, Progress.UNKNOWN) or bool(self.timer)


@dataclass(frozen=True)
class Run:
    id: int
    slug: str
    digest: str
    address: Address
    language: str
    person: str
    text: str
    started_at: float
    stage: Stage
    purpose: Purpose = Purpose.RUN
    parent: int = 0  # the run that an undo or redo is about
    review: bool = False
    spent: bool = False  # whether it has taken its approval, and so may have changed things
    revision: int = 0
    approvers: tuple[str, ...] = ()
    baseline: str = ""  # the fingerprints to compare before it goes on
    decision: str = ""  # what a person chose for the current entry
    hosts: tuple[str, ...] = ()
    holding: bool = False  # its hosts' lock
    lease_until: float = 0  # keeps the lock while no job does
    folders: dict[str, str] = field(default_factory=dict)  # its private folder on each host
    round: int = 0  # how often it has been resumed
    ended_at: float = 0
    receipt: str = ""
    tokens: int = 0
    cost: float = 0
    entries: tuple[Entry, ...] = ()

    @property
    def current(self) -> Entry | None:
        """What it has to do next, or is stuck at. A failure holds up neither other checks nor the rest of an undo."""
        for entry in self.entries:
            lenient = entry.task is Task.CHECK or self.purpose is not Purpose.RUN
            if not (entry.settled or (lenient and entry.progress in (Progress.FAILED, Progress.TIMED_OUT))):
                return entry
        return None

    @property
    def steps(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.task is not Task.CHECK]

    def having(self, entry: Entry) -> Self:
        return replace(self, entries=(*self.entries[: entry.position], entry, *self.entries[entry.position + 1 :]))


_RECORD = run_entries.update().where(run_entries.c.run == bindparam("of"), run_entries.c.position == bindparam("at"))


def add(tx: Tx, run: Run) -> Run:
    run = replace(run, id=tx.execute(runs.insert().returning(runs.c.id), _row(run)).scalar_one())
    for entry in run.entries:
        tx.execute(run_entries.insert(), {"run": run.id, "position": entry.position, **_entry_row(entry)})
    return run


def update(tx: Tx, run: Run, **changes: Any) -> Run:
    """Store the run with these changes. Entries go through `record`."""
    run = replace(run, **changes)
    tx.execute(runs.update().where(runs.c.id == run.id), _row(run))
    return run


def record(tx: Tx, run: Run, entry: Entry) -> Run:
    tx.execute(_RECORD, {"of": run.id, "at": entry.position, **_entry_row(entry)})
    return run.having(entry)


def get(tx: Tx, run: int) -> Run:
    return _find(tx, runs.c.id == run)[0]


def of_plan(tx: Tx, slug: str) -> list[Run]:
    """Newest first."""
    return _find(tx, runs.c.slug == slug, limit=50)


def under_way(tx: Tx) -> list[Run]:
    return _find(tx, runs.c.stage.in_(UNDER_WAY))


def ended(tx: Tx, limit: int) -> list[Run]:
    return _find(tx, runs.c.stage.not_in(UNDER_WAY), limit=limit)


def holders(tx: Tx) -> list[Run]:
    return _find(tx, runs.c.holding)


def busy(tx: Tx, now: float) -> list[Run]:
    """Runs that may have a process at work on a host."""
    return _find(tx, runs.c.id.in_(select(run_entries.c.run).where(run_entries.c.busy_until > now)))


def _find(tx: Tx, condition: ColumnElement[bool], limit: int | None = None) -> list[Run]:
    found = []
    for row in tx.execute(select(runs).where(condition).order_by(runs.c.id.desc()).limit(limit)).all():
        entries = select(run_entries.c.detail).where(run_entries.c.run == row.id).order_by(run_entries.c.position)
        found.append(load(Run, {**row.detail, "id": row.id, "entries": list(tx.scalars(entries))}))
    return found


def _row(run: Run) -> dict[str, Any]:
    return {"slug": run.slug, "stage": run.stage, "holding": run.holding, "detail": dump(replace(run, entries=()))}


def _entry_row(entry: Entry) -> dict[str, Any]:
    return {"busy_until": entry.busy_until if entry.in_doubt else 0, "detail": dump(entry)}
