"""The connection to SQLite or Postgres.

On SQLite, transactions run one after another. On Postgres they run side by side, and `locks` keeps them apart.
"""

import asyncio
import contextlib
import contextvars
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy.exc import DBAPIError

from bot.store import engines, locks
from bot.store.engines import StoreTrouble as StoreTrouble
from bot.store.group_commit import Line, Transaction
from bot.store.quick_read import FILE_NAME as FILE_NAME
from bot.store.schema import Tx
from bot.store.upgrade import bring_up_to_date, is_blank

P = ParamSpec("P")
T = TypeVar("T")

RECONNECT_SECONDS = 10.0  # a restart of Postgres that is quicker than this only delays the work
DISK_TROUBLE_SECONDS = 30  # reads go on working on a full or damaged disk, so their success clears nothing
POSTGRES_CONNECTIONS = 8  # at most, for the transactions of one process
_REMAINS = ("snapshots", "attachments", "workers")  # in `state_dir`; only a bot that has a database makes them


class Database:
    def __init__(self, state_dir: Path, url: str = "", *, restoring: bool = False) -> None:
        """A restore makes the tables in its own transaction, so that one that fails leaves no empty database."""
        self.state_dir = state_dir
        self.shared = bool(url)  # whether other machines may use it too
        self.on_new_work: Callable[[], None] = lambda: None
        self.take_posted: Callable[[Tx], None] = announce_work  # ends a transaction that has called `offer_posted`
        self.trouble: StoreTrouble | None = None
        try:
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StoreTrouble("store.no_folder", path=str(state_dir), reason=error.strerror) from None
        self._engine = engines.postgres(url) if url else engines.sqlite(state_dir / FILE_NAME)
        self._idle: list[Tx] = []
        self._troubled_until = 0.0
        self._patient = False
        self._threads = ThreadPoolExecutor(POSTGRES_CONNECTIONS if url else 1, "database")
        self._line, self._in_use = Line(self._threads, self._transact_exclusively), threading.Lock()  # on SQLite
        try:
            if not restoring:
                self._refuse_if_lost()
                self.blocking(bring_up_to_date)
        except BaseException:
            self.close()
            raise

    async def do(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `work` in one transaction. Once begun it commits or fails whole, even if the caller is cancelled.

        `work` may be rolled back and called again, so what it does outside the database must bear that.
        """

        def announcing(tx: Tx) -> tuple[T, bool]:
            result = work(tx, *args, **kwargs)
            if tx.info.pop("posted", False):
                self.take_posted(tx)
            return result, tx.info.pop("new_work", False)

        result, new_work = await self._wait_for(self._submit(announcing, writes=True))
        if new_work:  # a cancelled caller's is found by the worker's next poll
            self.on_new_work()
        return result

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """For `work` that writes nothing. It waits for no lock, and each query sees what is committed by then."""
        return await self._wait_for(self._submit(lambda tx: work(tx, *args, **kwargs), writes=False))

    def blocking(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """`do` for code that has no event loop."""
        outside_any_job = contextvars.Context()  # or it would wait for the lock of the caller's conversation
        return outside_any_job.run(self._submit, lambda tx: work(tx, *args, **kwargs), writes=True).result()

    def version(self) -> engines.Version | None:
        """None on Postgres, and whenever SQLite can't tell at once."""
        if self.shared or self.trouble or not self._in_use.acquire(blocking=False):
            return None
        try:
            return engines.version(self._idle[-1])
        except (IndexError, sqlite3.Error):
            return None
        finally:
            self._in_use.release()

    @contextlib.contextmanager
    def frozen_view(self) -> Iterator[Tx]:
        """For long reads: everything as of one moment, while others go on writing. It blocks."""
        try:
            with self._engine.connect() as tx:
                if self.shared:
                    tx.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                    tx.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
                else:
                    tx.exec_driver_sql("BEGIN")
                yield tx
        except DBAPIError as error:
            raise engines.diagnose(error, self._engine) or error from None

    def check(self) -> None:
        """Ordinary work meets damage only in the pages that it touches; this reads them all. It blocks."""
        with self.frozen_view() as tx:
            if reason := next(engines.damage(tx), None):
                raise StoreTrouble("store.damaged", place=engines.place(self._engine), reason=reason)

    @property
    def driver_settings(self) -> dict[str, Any]:
        """For a connection to this Postgres that does not go through SQLAlchemy."""
        _, settings = self._engine.dialect.create_connect_args(self._engine.url)
        return {name: value for name, value in settings.items() if name != "context"}

    def close(self) -> None:
        self._patient = False
        self._threads.shutdown()
        self._disconnect()

    def _refuse_if_lost(self) -> None:
        # Looked for first: a process that starts beside us leaves these only once it has made the tables.
        found, file = [name for name in _REMAINS if os.path.lexists(self.state_dir / name)], self.state_dir / FILE_NAME
        # An empty file is not opened, since SQLite would delete its log.
        if found and (not (self.shared or (file.exists() and file.stat().st_size)) or self.blocking(is_blank)):
            place = engines.place(self._engine)
            raise StoreTrouble("store.lost", place=place, path=str(self.state_dir), found=", ".join(found))

    def _submit(self, work: Callable[[Tx], T], *, writes: bool) -> Future[T]:
        if self.shared:
            return self._threads.submit(contextvars.copy_context().run, self._transact, work, writes)
        return self._line.join(Transaction(work, writes))

    async def _wait_for(self, future: Future[T]) -> T:
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            if self.shared and not future.cancel():  # or what follows the cancellation could overtake it
                with contextlib.suppress(Exception):
                    await asyncio.wrap_future(future)
            raise

    def _transact_exclusively(self, work: Callable[[Tx], T], writes: bool) -> T:
        with self._in_use:
            return self._transact(work, writes)

    def _transact(self, work: Callable[[Tx], T], writes: bool) -> T:
        wanted = locks.at_first() if self.shared else set()
        may_repeat = not writes  # a read has no BEGIN at which to find that its connection is gone
        while True:
            try:
                with self._connection(wanted, writes) as tx:
                    result = work(tx)
                    tx.commit()
            except locks.OutOfOrder:
                continue
            except DBAPIError as error:
                if locks.is_deadlock(error):
                    continue
                if not (trouble := engines.diagnose(error, self._engine)):
                    raise
                if self.shared and error.connection_invalidated and may_repeat:
                    may_repeat = False
                    continue
                lasting = trouble.phrase.key != "store.unavailable"
                self.trouble, self._troubled_until = trouble, time.monotonic() + lasting * DISK_TROUBLE_SECONDS
                raise trouble from error
            if self.trouble and time.monotonic() >= self._troubled_until:
                self.trouble = None
            return result

    @contextlib.contextmanager
    def _connection(self, wanted: set[locks.Lock], writes: bool) -> Iterator[Tx]:
        tx = self._begin(wanted, writes)
        undos, sequels = list[Callable[[], object]](), list[Callable[[], object]]()
        tx.info.update(undos=undos, sequels=sequels)
        try:
            yield tx
        except BaseException as error:
            for undo in reversed(undos):
                undo()
            if isinstance(error, DBAPIError) or not _roll_back(tx):
                self._disconnect(tx)
            else:
                self._idle.append(tx)
            raise
        self._idle.append(tx)
        for sequel in sequels:
            sequel()

    def _begin(self, wanted: set[locks.Lock], writes: bool) -> Tx:
        """No work has been done yet, so this much can be tried again."""
        deadline = time.monotonic() + RECONNECT_SECONDS
        while True:
            tx = None
            try:
                tx = self._take_idle() or self._connect()
                tx.info.clear()
                if not self.shared:
                    tx.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                elif writes:
                    locks.begin(tx, wanted)
            except DBAPIError as error:
                self._disconnect(tx)
                # SQLite does not wait when two processes create the file at once.
                busy = getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if not (self._patient or busy) or time.monotonic() > deadline:
                    self._patient = False
                    raise
                time.sleep(0.1)
            else:
                self._patient = self.shared
                return tx

    def _take_idle(self) -> Tx | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _connect(self) -> Tx:
        """The driver's own BEGIN would cost a round trip, and a read needs none."""
        tx = self._engine.connect()
        return tx.execution_options(isolation_level="AUTOCOMMIT") if self.shared else tx

    def _disconnect(self, failed: Tx | None = None) -> None:
        """The idle connections go too, since what broke one has probably broken them."""
        while tx := failed or self._take_idle():
            tx.invalidate()
            tx.close()
            failed = None
        self._engine.dispose()


def _roll_back(tx: Tx) -> bool:
    try:
        tx.rollback()
    except DBAPIError:
        return False
    return True


def once_committed(tx: Tx, sequel: Callable[[], object]) -> None:
    tx.info["sequels"].append(sequel)


def if_rolled_back(tx: Tx, undo: Callable[[], object]) -> None:
    """For a change in memory that the transaction itself must see."""
    tx.info["undos"].append(undo)


def announce_work(tx: Tx) -> None:
    """Wake this process's worker once the transaction has committed."""
    tx.info["new_work"] = True


def offer_posted(tx: Tx) -> None:
    """Let this process's worker claim new jobs in the transaction that posts them, which saves a commit."""
    tx.info["posted"] = True
