"""The tables that higher layers write: the bus's, the plan ledger's, approvals, and the journal of runs."""

from enum import StrEnum

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text, false

from bot.store.schema import Json, Serial, Words, metadata

jobs = Table(
    "jobs",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("route", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("lane", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("person", Text, nullable=False, default=""),
    Column("payload", Json, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("due", Double, nullable=False),
    Column("worker", Text),
    Column("claims", Integer, nullable=False, default=0),
    Column("attempts", Integer, nullable=False, default=0),
    Column("stopped", Boolean, nullable=False, default=False),
    Column("head", Boolean, nullable=False, server_default=false()),  # this and `ticket` are kept by `lanes`
    Column("ticket", BigInteger),
    Index(None, "conversation", "lane", "id"),
    sqlite_autoincrement=True,
)
Index("ix_jobs_free", jobs.c.worker, jobs.c.head, jobs.c.route, jobs.c.due.desc())

seen = Table(
    "seen",
    metadata,
    Column("key", Text, primary_key=True),
    Column("at", Double, nullable=False, index=True),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("heartbeat", BigInteger),  # its id in procrastinate
    Column("machine", Text, nullable=False, default=""),
    Column("standing", Text, nullable=False, default=""),
)

duties = Table(
    "duties",
    metadata,
    Column("name", Text, primary_key=True),
    Column("worker", Text, nullable=False),
)

slots = Table(
    "slots",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("slot", Text, primary_key=True),
    Column("ref", Text, nullable=False, default=""),
    Column("shown", Json),
    Column("sent_at", Double),
)

questions = Table(
    "questions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("conversation", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("topic", Text, nullable=False, index=True),
    Column("subject", Json, nullable=False),
    Column("choices", Json, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("latest", Boolean, nullable=False),
    Column("answer", Text),
)


plans = Table(
    "plans",
    metadata,
    Column("slug", Words, primary_key=True),
    Column("title", Words, nullable=False),
    Column("state", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("digest", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("updated_at", Double, nullable=False, index=True),
    Column("shown_revision", Integer),
    Column("run_revision", Integer),  # of format 0001; each run now holds its own
    Index(None, "state", "updated_at"),
    Index(None, "conversation", "updated_at"),
    Index(None, "author", "updated_at"),
)

revisions = Table(
    "plan_revisions",
    metadata,
    Column("slug", Words, primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("digest", Text, nullable=False),
    Column("text", Json, nullable=False),  # JSON keeps every character, so the text always matches its digest
    Column("created_at", Double, nullable=False),
)

approvals = Table(
    "approvals",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("slug", Words, nullable=False, index=True),
    Column("revision", Integer, nullable=False),
    Column("digest", Text, nullable=False),
    Column("person", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("usable", Boolean, nullable=False),  # until a run spends it, or a rejection voids it
)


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
