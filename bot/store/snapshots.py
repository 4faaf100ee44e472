"""What files held before the bot changed them, and what they held when a plan was written."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import Column, Double, Row, Table, Text, bindparam, func, select

from bot.store import locks
from bot.store.schema import Json, Serial, Tx, Words, metadata

snapshots = Table(
    "snapshots",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("scope", Text, nullable=False, index=True),
    Column("standing", Text, nullable=False),
    Column("host", Text, nullable=False),
    Column("path", Words, nullable=False),
    Column("before", Words, nullable=False),
    Column("after", Words, nullable=False),
    Column("info", Json),
    Column("new_folders", Json, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("machine", Text, nullable=False, server_default=""),
    sqlite_autoincrement=True,
)

fingerprints = Table(
    "fingerprints",
    metadata,
    Column("baseline", Text, primary_key=True),
    Column("host", Text, primary_key=True),
    Column("path", Words, primary_key=True),
    Column("fingerprint", Words, nullable=False),
    Column("created_at", Double, nullable=False),
)

# Built once: each file step asks it, and building costs more than running.
_OF = select(snapshots).filter_by(scope=bindparam("scope"), standing=bindparam("standing")).order_by(snapshots.c.id)


class Standing(StrEnum):
    CHANGE = "change"
    REVERSAL = "reversal"  # made by an undo


@dataclass(frozen=True)
class Snapshot:
    id: int
    host: str
    path: str
    before: str  # fingerprints
    after: str
    info: dict[str, Any] | None  # owner and mode before
    new_folders: list[str]  # made for the file, deepest first
    copied: int | None = None  # the size after, if a copy step made it
    kept: str = ""  # where on its host the file from before lies, if it was too large to bring here
    machine: str = ""  # with no host, the mark of the machine that the file is on


def add(tx: Tx, scope: str, standing: Standing, /, **values: Any) -> int:
    if copy := {name: values.pop(name) for name in ("copied", "kept") if name in values}:
        values["info"] = {**(values["info"] or {}), "copy": copy}
    row = {"scope": scope, "standing": standing, "created_at": time.time(), **values}
    return int(tx.execute(snapshots.insert().returning(snapshots.c.id), row).scalar_one())


def of(tx: Tx, scope: str, standing: Standing = Standing.CHANGE) -> list[Snapshot]:
    """Oldest first."""
    rows = tx.execute(_OF, {"scope": scope, "standing": standing})
    return list(map(_snapshot, rows))


def kept_on_hosts(tx: Tx, before: float) -> list[Snapshot]:
    rows = tx.execute(select(snapshots).where(snapshots.c.created_at < before))
    return [each for each in map(_snapshot, rows) if each.kept]


def _snapshot(row: Row[Any]) -> Snapshot:
    info = dict(row.info or {})
    more = info.pop("copy", {}) | {"machine": row.machine}
    return Snapshot(row.id, row.host, row.path, row.before, row.after, info or None, row.new_folders, **more)


def remove(tx: Tx, ids: Collection[int]) -> None:
    tx.execute(snapshots.delete().where(snapshots.c.id.in_(ids)))


def forget(tx: Tx, scope: str, *standings: Standing) -> None:
    tx.execute(snapshots.delete().where(snapshots.c.scope == scope, snapshots.c.standing.in_(standings)))


def remember(tx: Tx, baseline: str, found: dict[tuple[str, str], str]) -> None:
    """A file's first fingerprint in a baseline stays."""
    locks.name(tx, baseline)
    for host, path in found.keys() - remembered(tx, baseline).keys():
        row = {"baseline": baseline, "host": host, "path": path, "fingerprint": found[host, path]}
        tx.execute(fingerprints.insert(), {**row, "created_at": time.time()})


def remembered(tx: Tx, baseline: str) -> dict[tuple[str, str], str]:
    rows = tx.execute(select(fingerprints).filter_by(baseline=baseline))
    return {(row.host, row.path): row.fingerprint for row in rows}


def forget_baseline(tx: Tx, baseline: str) -> None:
    tx.execute(fingerprints.delete().filter_by(baseline=baseline))


def expire(tx: Tx, before: float, spared: Collection[int] = ()) -> set[str]:
    """Drop old snapshots, and return the fingerprints whose copies are still wanted.

    Old baselines lose only their copies, so that drift is noticed however long a plan waits.
    """
    tx.execute(snapshots.delete().where(snapshots.c.created_at < before, snapshots.c.id.not_in(spared)))
    recent = select(fingerprints.c.fingerprint).where(fingerprints.c.created_at >= before)
    return {*tx.scalars(select(snapshots.c.before)), *tx.scalars(select(snapshots.c.after)), *tx.scalars(recent)}


def last_change(tx: Tx, scope: str) -> float:
    return tx.scalar(select(func.max(snapshots.c.created_at)).filter_by(scope=scope)) or 0
