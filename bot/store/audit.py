"""Who approved and ran what. Entries are only ever added."""

import time
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Column, Double, Integer, Row, Table, Text, select

from bot.store.schema import Json, Serial, Tx, Words, metadata

audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("at", Double, nullable=False, index=True),
    Column("event", Text, nullable=False),
    Column("person", Words, nullable=False),
    Column("plan", Words, nullable=False, index=True),
    Column("revision", Integer, nullable=False),
    Column("conversation", Words, nullable=False),
    Column("details", Json, nullable=False),
    Column("host", Words, nullable=False, server_default="", index=True),
    sqlite_autoincrement=True,
)


def append(
    tx: Tx, event: str, *, person: str = "", plan: str = "", revision: int = 0, conversation: str = "", **details: Any
) -> None:
    about = {"person": person, "plan": plan, "revision": revision, "conversation": conversation}
    tx.execute(audit.insert(), {"at": time.time(), "event": event, "details": details, **about})


def entries(
    tx: Tx, *, plan: str = "", since: float | None = None, until: float | None = None, after: int = 0, limit: int = 1000
) -> list[dict[str, Any]]:
    """Oldest first. For the next page, pass the last entry's id as `after`."""
    query = select(audit).where(audit.c.id > after)
    if plan:
        query = query.where(audit.c.plan == plan)
    if since is not None:
        query = query.where(audit.c.at >= since)
    if until is not None:
        query = query.where(audit.c.at < until)
    return [_entry(row) for row in tx.execute(query.order_by(audit.c.id).limit(limit))]


def _entry(row: Row[Any]) -> dict[str, Any]:
    return {**row._asdict(), "at": datetime.fromtimestamp(row.at, UTC).isoformat(timespec="seconds")}
