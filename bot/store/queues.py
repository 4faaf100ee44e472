"""The bus's tables."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text

from bot.store.schema import Json, Serial, metadata

jobs = Table(
    "jobs",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("route", Text, nullable=False),
    Column("conversation", Text, nullable=False),
    Column("lane", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("person", Text, nullable=False, default=""),
    Column("payload", Json, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("due", Double, nullable=False, index=True),
    Column("worker", Text, index=True),
    Column("claims", Integer, nullable=False, default=0),
    Column("attempts", Integer, nullable=False, default=0),
    Column("stopped", Boolean, nullable=False, default=False),
    Index(None, "conversation", "lane", "id"),
    sqlite_autoincrement=True,
)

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
    Column("seen_at", Double, nullable=False),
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
