"""Tokens and money spent, by task, by session, and by person and day."""

import time
from dataclasses import dataclass

from sqlalchemy import BigInteger, Column, Double, Table, Text, bindparam, select, text

from bot.domain.transcript import Usage
from bot.store.schema import Tx, metadata

spending = Table(
    "spending",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("tokens", BigInteger, nullable=False),
    Column("cost", Double, nullable=False),
    Column("at", Double, nullable=False),
)

_ADD = text(
    "INSERT INTO spending (scope, tokens, cost, at) VALUES (:scope, :tokens, :cost, :at) ON CONFLICT (scope) "
    "DO UPDATE SET tokens = spending.tokens + excluded.tokens, cost = spending.cost + excluded.cost, at = excluded.at"
)
_TOKENS = select(spending.c.scope, spending.c.tokens).where(spending.c.scope.in_([bindparam("task"), bindparam("day")]))
_GET = select(spending.c.tokens, spending.c.cost).where(spending.c.scope == bindparam("scope"))


@dataclass(frozen=True)
class Spent:
    tokens: int = 0
    cost: float = 0.0


def add(tx: Tx, usage: Usage, *, task: str, session: str, person: str) -> None:
    amounts = {"tokens": usage.tokens, "cost": usage.cost, "at": time.time()}
    scopes = [f"task:{task}", f"session:{session}", _day(person), *([] if person else _last_hour()[:1])]
    tx.execute(_ADD, [{"scope": scope, **amounts} for scope in scopes])


def on_task(tx: Tx, task: str) -> Spent:
    return _get(tx, f"task:{task}")


def tokens_used(tx: Tx, task: str, person: str) -> tuple[int, int]:
    """By the task, and by the person today."""
    scopes = {"task": f"task:{task}", "day": _day(person)}
    used = {row.scope: row.tokens for row in tx.execute(_TOKENS, scopes)}
    return used.get(scopes["task"], 0), used.get(scopes["day"], 0)


def in_session(tx: Tx, session: str) -> Spent:
    return _get(tx, f"session:{session}")


def today(tx: Tx, person: str) -> Spent:
    return _get(tx, _day(person))


def unattended_last_hour(tx: Tx) -> int:
    """The tokens that nobody asked for, which is what alerts cost."""
    return sum(tx.scalars(select(spending.c.tokens).where(spending.c.scope.in_(_last_hour()))))


def _last_hour() -> list[str]:
    """Newest first, in slices of five minutes."""
    return [f"unattended:{int(time.time() // 300) - back}" for back in range(13)]


def _day(person: str) -> str:
    return f"day:{time.strftime('%F', time.gmtime())}:{person}"


def _get(tx: Tx, scope: str) -> Spent:
    return Spent(*tx.execute(_GET, {"scope": scope}).first() or ())
