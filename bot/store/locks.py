"""The locks that keep transactions apart on Postgres. Each lasts until its transaction ends.

Take a thing's lock before reading what you may go on to change. Locks are waited for only in the order of `Kind`, so
they never deadlock. One that comes out of order is only tried, and if it is taken, the transaction is rolled back and
run again with all its locks taken first. SQLite has one writer, and needs none of this.
"""

import zlib
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum

from sqlalchemy.exc import DBAPIError

from bot.store.schema import Tx

# The lock of the whole database. Releases that had no other take it for every transaction.
_WHOLE = 0x706C616E
_HOST_LOCKS = 256  # hosts share these, since Postgres has room for only some thousands of locks

# Every transaction of a job starts with the lock of the job's conversation, which then costs no round trip.
conversation_in_hand: ContextVar[str] = ContextVar("conversation_in_hand", default="")


class Kind(IntEnum):
    EVERYTHING = 0
    INCIDENTS = 1
    CONVERSATION = 2
    PLAN = 3
    HOST = 4
    NAME = 5


Lock = tuple[Kind, int]
_EVERYTHING: Lock = Kind.EVERYTHING, 0


class OutOfOrder(BaseException):
    """The transaction must start again. Not an `Exception`, so that no work takes it for a failure of its own."""


@dataclass
class _Locks:
    wanted: set[Lock]  # by this attempt and those before it
    held: set[Lock] = field(default_factory=set)


def everything(tx: Tx) -> None:
    """Wait for every other transaction, and keep new ones waiting."""
    _take(tx, [_EVERYTHING])


def incidents(tx: Tx) -> None:
    """One for all, since grouping and the hourly caps reach across them."""
    _take(tx, [(Kind.INCIDENTS, 0)])


def conversation(tx: Tx, *keys: str) -> None:
    _take(tx, (_lock(Kind.CONVERSATION, key) for key in keys))


def free_conversations(tx: Tx, keys: Iterable[str]) -> set[str]:
    """Take those that nobody holds, and return them. It never waits, so one busy chat holds up no other."""
    state: _Locks | None = tx.info.get("locks")
    wanted = {key: _lock(Kind.CONVERSATION, key) for key in keys}
    if state is None or not wanted:
        return set(wanted)
    granted = tx.exec_driver_sql(f"SELECT {', '.join(_call(lock, wait=False) for lock in wanted.values())}").one()
    taken = {key: lock for (key, lock), is_ours in zip(wanted.items(), granted, strict=True) if is_ours}
    state.held.update(taken.values())
    state.wanted.update(taken.values())
    return set(taken)


def plan(tx: Tx, slug: str) -> None:
    _take(tx, [_lock(Kind.PLAN, slug)])


def hosts(tx: Tx, names: Iterable[str]) -> None:
    _take(tx, ((Kind.HOST, _number(name) % _HOST_LOCKS) for name in names))


def name(tx: Tx, *keys: str) -> None:
    """For a value that belongs to none of the above."""
    _take(tx, (_lock(Kind.NAME, key) for key in keys))


def at_first() -> set[Lock]:
    return {_lock(Kind.CONVERSATION, key)} if (key := conversation_in_hand.get()) else set()


def begin(tx: Tx, wanted: set[Lock]) -> None:
    """Start a transaction that holds these locks, in one round trip. Those that it asks for later join `wanted`."""
    calls = [f"pg_advisory_xact_lock_shared({_WHOLE})", *map(_call, sorted(wanted))]
    calls = [_call(_EVERYTHING)] if _EVERYTHING in wanted else calls
    # At any stricter level, a query would not see what was committed while its lock was waited for.
    tx.exec_driver_sql(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT {', '.join(calls)}")
    tx.info["locks"] = _Locks(wanted, set(wanted))


def is_deadlock(error: DBAPIError) -> bool:
    """The locks that Postgres takes on rows have no order. It ends one of the transactions, which can run again."""
    return getattr(error.orig, "sqlstate", None) == "40P01"


def _take(tx: Tx, locks: Iterable[Lock]) -> None:
    state: _Locks | None = tx.info.get("locks")
    if state is None or _EVERYTHING in state.held or not (new := sorted(set(locks) - state.held)):
        return
    in_order = new[0] > max(state.wanted, default=_EVERYTHING)
    state.wanted.update(new)
    try:
        granted = tx.exec_driver_sql(f"SELECT {', '.join(_call(lock, wait=in_order) for lock in new)}").one()
    except DBAPIError as error:
        raise OutOfOrder if is_deadlock(error) else error from None
    if not (in_order or all(granted)):
        raise OutOfOrder
    if not tx.in_nested_transaction():  # rolling a savepoint back gives its locks up
        state.held.update(new)


def _call(lock: Lock, *, wait: bool = True) -> str:
    key = _WHOLE if lock == _EVERYTHING else f"{_WHOLE + lock[0]}, {lock[1]}"
    return f"pg_advisory_xact_lock({key})" if wait else f"pg_try_advisory_xact_lock({key})"


def _lock(kind: Kind, key: str) -> Lock:
    return kind, _number(key)


def _number(key: str) -> int:
    """Two keys with one number only wait for each other needlessly."""
    return zlib.crc32(key.encode(errors="replace")) >> 1
