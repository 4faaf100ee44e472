"""The tables of runs and their journals. Only `bot.runs.journal` writes them."""

from enum import StrEnum

from sqlalchemy import Boolean, Column, Double, Integer, Table, Text

from bot.store.schema import Json, Serial, metadata

runs = Table(
    "runs",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("slug", Text, nullable=False, index=True),
    Column("stage", Text, nullable=False, index=True),  # its `RunState`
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


class RunState(StrEnum):
    WORKING = "working"  # a job has it
    ASKING = "asking"  # about drift, or before a step
    DELEGATED = "delegated"  # the model has an open step
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"
    UNDONE = "undone"
    CANCELLED = "cancelled"  # before its approval was spent
