"""Small values that belong to no table of their own."""

from typing import Any

from sqlalchemy import Column, Table, Text, select

from bot.store import locks
from bot.store.schema import Json, Tx, metadata

facts = Table("facts", metadata, Column("name", Text, primary_key=True), Column("value", Json, nullable=False))


def get(tx: Tx, name: str, default: Any = None) -> Any:
    locks.name(tx, name)
    return peek(tx, name, default)


def peek(tx: Tx, name: str, default: Any = None) -> Any:
    """Without the lock, for a value that the transaction won't change."""
    row = tx.execute(select(facts.c.value).where(facts.c.name == name)).first()
    return row.value if row else default


def put(tx: Tx, name: str, value: Any) -> None:
    locks.name(tx, name)
    if not tx.execute(facts.update().where(facts.c.name == name).values(value=value)).rowcount:
        tx.execute(facts.insert().values(name=name, value=value))
