"""The tables of plans, their revisions and their approvals. `plans.ledger` and `approvals.record` write them."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text

from bot.store.schema import Json, Serial, Words, metadata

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
