"""Small values that belong to no table of their own."""

from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import Column, Table, Text, bindparam, select, text

from bot.store import locks
from bot.store.schema import Json, Tx, metadata

facts = Table("facts", metadata, Column("name", Text, primary_key=True), Column("value", Json, nullable=False))
_PUT = text(
    "INSERT INTO facts (name, value) VALUES (:name, :value) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
).bindparams(bindparam("value", type_=Json))


def get(tx: Tx, name: str, default: Any = None) -> Any:
    locks.name(tx, name)
    return peek(tx, name, default)


def peek(tx: Tx, name: str, default: Any = None) -> Any:
    """Without the lock, for a value that the transaction won't change."""
    row = tx.execute(select(facts.c.value).where(facts.c.name == name)).first()
    return row.value if row else default


def put(tx: Tx, name: str, value: Any) -> None:
    put_all(tx, {name: value})


def get_all(tx: Tx, names: Collection[str]) -> dict[str, Any]:
    locks.name(tx, *names)
    return {row.name: row.value for row in tx.execute(select(facts).where(facts.c.name.in_(names)))}


def put_all(tx: Tx, values: Mapping[str, Any]) -> None:
    if values:
        locks.name(tx, *values)
        tx.execute(_PUT, [{"name": name, "value": value} for name, value in values.items()])
