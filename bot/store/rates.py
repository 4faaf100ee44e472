"""How much of each chat's rate limit the workers have spent together, and the waits that platforms have ordered."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import Column, Double, Table, Text, select

from bot.store import locks
from bot.store.schema import Tx, metadata

rates = Table(
    "rates",
    metadata,
    Column("route", Text, primary_key=True),
    Column("chat", Text, primary_key=True),
    Column("full_at", Double, nullable=False),
    Column("closed_until", Double, nullable=False),
)


@dataclass(frozen=True)
class Use:
    """The first two are seconds from now."""

    full_in: float = 0
    closed_for: float = 0
    spent: float = 0  # seconds of the limit, on top


def read(tx: Tx, route: str) -> dict[str, Use]:
    now = time.time()
    rows = tx.execute(select(rates).where(rates.c.route == route, rates.c.full_at > now))
    return {row.chat: Use(row.full_at - now, row.closed_until - now) for row in rows}


def add(tx: Tx, route: str, news: Mapping[str, Use]) -> dict[str, Use]:
    locks.name(tx, f"rates:{route}")
    now, found = time.time(), read(tx, route)
    for chat, ours in news.items():
        theirs = found.get(chat, Use())
        found[chat] = Use(max(ours.full_in, theirs.full_in) + ours.spent, max(ours.closed_for, theirs.closed_for))
    tx.execute(rates.delete().where(rates.c.route == route, rates.c.chat.in_(news) | (rates.c.full_at <= now)))
    rows = [{"chat": at, "full_at": now + found[at].full_in, "closed_until": now + found[at].closed_for} for at in news]
    tx.execute(rates.insert().values(route=route), rows)
    return found
