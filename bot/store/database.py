"""The connection to SQLite or Postgres.

Transactions run one after another, across processes too, so a query never has to think about races.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DatabaseError, IntegrityError, InterfaceError, ProgrammingError

from bot.domain.problem import Problem
from bot.store.schema import Tx
from bot.store.upgrade import bring_up_to_date

P = ParamSpec("P")
T = TypeVar("T")

FILE_NAME = "planbot.db"
_POSTGRES_LOCK = 0x706C616E


class StoreTrouble(Problem):
    """The database can't be used now. The work is still owed."""


class Database:
    def __init__(self, state_dir: Path, url: str = "") -> None:
        self.state_dir = state_dir
        self.shared = bool(url)  # whether other machines may use it too
        self.on_new_work: Callable[[], None] = lambda: None
        try:
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StoreTrouble("store.no_folder", path=str(state_dir), reason=error.strerror) from None
        self._engine = _postgres(url) if url else _sqlite(state_dir / FILE_NAME)
        self._connection: Tx | None = None
        self._thread = ThreadPoolExecutor(1, "database")
        self.blocking(bring_up_to_date)

    async def do(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` in one transaction. Once begun it commits or fails whole, even if the caller is cancelled."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, partial(self._transact, loop, work, args, kwargs))

    def blocking(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """`do` for code that has no event loop."""
        return self._thread.submit(self._transact, None, work, args, kwargs).result()

    def close(self) -> None:
        self._thread.submit(self._disconnect).result()
        self._thread.shutdown()

    def _transact(self, loop: asyncio.AbstractEventLoop | None, work: Callable[..., T], args: Any, kwargs: Any) -> T:
        try:
            tx = self._connection = self._connection or self._engine.connect()
            with tx.begin():
                tx.exec_driver_sql(
                    f"SELECT pg_advisory_xact_lock({_POSTGRES_LOCK})" if self.shared else "BEGIN IMMEDIATE"
                )
                result = work(tx, *args, **kwargs)
        except (IntegrityError, ProgrammingError):
            raise
        except (DatabaseError, InterfaceError) as error:
            self._disconnect()
            raise self._trouble(str(error.orig).strip().splitlines()[0]) from error
        if tx.info.pop("new_work", False) and loop and not loop.is_closed():
            loop.call_soon_threadsafe(self.on_new_work)
        return result

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.invalidate()
            self._connection.close()
        self._connection = None
        self._engine.dispose()

    def _trouble(self, reason: str) -> StoreTrouble:
        place = self._engine.url.render_as_string() if self.shared else str(self.state_dir / FILE_NAME)
        if "malformed" in reason or "not a database" in reason:
            return StoreTrouble("store.damaged", place=place, reason=reason)
        if "is full" in reason or "No space left" in reason:
            return StoreTrouble("store.full", place=place)
        return StoreTrouble("store.unavailable", place=place, reason=reason)


def announce_work(tx: Tx) -> None:
    """Wake this process's worker once the transaction has committed."""
    tx.info["new_work"] = True


def _sqlite(file: Path) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(file)), connect_args={"timeout": 30}, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _record: Any) -> None:
        connection.isolation_level = None  # the driver's own BEGIN takes the write lock too late
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")

    return engine


def _postgres(url: str) -> Engine:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise StoreTrouble("store.bad_url") from None
    if parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise StoreTrouble("store.bad_url")
    # A frozen worker must not keep the one lock for ever.
    settings = {"connect_timeout": 10, "options": "-c idle_in_transaction_session_timeout=30000"}
    try:
        return create_engine(parsed.set(drivername="postgresql+psycopg"), connect_args=settings, hide_parameters=True)
    except ImportError:
        raise StoreTrouble("store.no_driver") from None
