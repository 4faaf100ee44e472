"""Who approved, ran and changed what. Entries are only ever added."""

import time
from collections.abc import Collection, Iterable, Sequence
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
_COLUMNS = {"person": "", "plan": "", "revision": 0, "conversation": "", "host": ""}


def append(tx: Tx, event: str, **details: Any) -> None:
    """`person`, `plan`, `revision`, `conversation` and `host` have columns of their own."""
    about = {name: details.pop(name, blank) for name, blank in _COLUMNS.items()}
    tx.execute(audit.insert(), {"at": time.time(), "event": event, "details": details, **about})


def entries(tx: Tx, /, **wanted: Any) -> list[dict[str, Any]]:
    """`rows`, with each time written out."""
    return [_entry(row) for row in rows(tx, **wanted)]


def rows(
    tx: Tx,
    *,
    plan: str = "",
    host: str = "",
    since: float | None = None,
    until: float | None = None,
    after: int = 0,
    limit: int = 1000,
) -> Sequence[Row[Any]]:
    """Oldest first. For the next page, pass the last entry's id as `after`."""
    query = select(audit).where(audit.c.id > after)
    if plan:
        query = query.where(audit.c.plan == plan)
    if host:
        query = query.where(audit.c.host == host)
    if since is not None:
        query = query.where(audit.c.at >= since)
    if until is not None:
        query = query.where(audit.c.at < until)
    return tx.execute(query.order_by(audit.c.id).limit(limit)).all()


def changes(tx: Tx, hosts: Collection[str], since: float) -> Iterable[Row[Any]]:
    """The changes on these hosts, or on any, among the entries that say who and what led to them. Oldest first."""
    changed = audit.c.event.in_(("change", "change_started", "allowed"))
    wanted = (changed & audit.c.host.in_(hosts) if hosts else changed) | (audit.c.event == "run_started")
    query = select(audit).where((wanted & (audit.c.at >= since)) | (audit.c.event == "sourced"))
    return tx.execute(query.order_by(audit.c.id))


def last_person(tx: Tx, plan: str, events: tuple[str, ...]) -> str | None:
    """Who was behind the newest of these events."""
    query = select(audit.c.person).where(audit.c.plan == plan, audit.c.event.in_(events))
    return tx.scalars(query.order_by(audit.c.id.desc()).limit(1)).first()


def _entry(row: Row[Any]) -> dict[str, Any]:
    return {**row._asdict(), "at": datetime.fromtimestamp(row.at, UTC).isoformat(timespec="seconds")}
