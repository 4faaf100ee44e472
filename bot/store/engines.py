"""How SQLite and Postgres are opened, how they are checked, and what their failures mean."""

import contextlib
import importlib.util
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import URL, Engine, create_engine, func, make_url, select
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError, ProgrammingError

from bot.domain.problem import Problem
from bot.store.schema import Tx, Words, all_tables

_POSTGRES_DEFAULTS = {
    "application_name": "planbot",
    "connect_timeout": "10",
    # Without these, a server that vanishes from the network is waited for for hours.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
# A frozen worker must not keep its locks for ever.
_POSTGRES_OPTIONS = "-c idle_in_transaction_session_timeout=30000"
_TROUBLES = {
    "store.damaged": ("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002"),
    "store.full": ("SQLITE_FULL", "53100"),
    "store.unwritable": ("SQLITE_IOERR",),  # a quota or a limit on file size looks like this too
}


class StoreTrouble(Problem):
    """The database can't be used now. The work is still owed."""


class Version(NamedTuple):
    """Each part changes whenever SQLite is written to: by another connection, or by this one."""

    outside: tuple[object, int]  # connections count in their own ways
    own: int


def version(tx: Tx) -> Version:
    driver = tx.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    return Version((driver, driver.execute("PRAGMA data_version").fetchone()[0]), driver.total_changes)


def sqlite(file: Path) -> Engine:
    def connect() -> sqlite3.Connection:
        with contextlib.suppress(OSError):  # it exists, or connecting will say what is wrong
            file.touch(mode=0o600, exist_ok=False)
        # The driver's own BEGIN takes the write lock too late.
        connection = sqlite3.connect(file, timeout=30, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA journal_size_limit = {16 << 20}")  # the log grows while a backup reads
        return connection

    return create_engine(URL.create("sqlite", database=str(file)), creator=connect, hide_parameters=True)


def postgres(url: str) -> Engine:
    try:
        if (parsed := make_url(url)).get_backend_name() not in ("postgresql", "postgres"):
            raise StoreTrouble("store.bad_url")
        if not importlib.util.find_spec("procrastinate"):
            raise StoreTrouble("store.no_driver")
        options = f"{_POSTGRES_OPTIONS} {parsed.query.get('options', '')}"
        query = {**_POSTGRES_DEFAULTS, **parsed.query, "options": options}
        address = parsed.set(drivername="postgresql+psycopg", query=query)
        return create_engine(address, hide_parameters=True, max_overflow=-1)  # `Database` limits the connections
    except ImportError:
        raise StoreTrouble("store.no_driver") from None
    except (ArgumentError, ValueError):
        raise StoreTrouble("store.bad_url") from None


def diagnose(error: DBAPIError, engine: Engine) -> StoreTrouble | None:
    """None if the statement itself is at fault, so that trying it again would only hold up its lane for ever."""
    code = getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", None) or ""
    forbidden, over_a_limit = code == "42501", code.startswith("54")
    if over_a_limit or (isinstance(error, IntegrityError | DataError | ProgrammingError) and not forbidden):
        return None
    reason = str(error.orig).strip().partition("\n")[0].rstrip(".") or type(error.orig).__name__
    if reason.startswith("Could not decode"):  # the driver's own complaint, which quotes the value
        code, reason = "SQLITE_CORRUPT", reason.partition(" with text")[0]
    key = next((key for key, codes in _TROUBLES.items() if code.startswith(codes)), "store.unavailable")
    return StoreTrouble(key, place=place(engine), reason=reason)


def place(engine: Engine) -> str | None:
    url = engine.url
    return url.database if url.drivername == "sqlite" else url.set("postgresql", query={}).render_as_string()


def damage(tx: Tx) -> Iterator[str]:
    """Reads every table and index. Damage that the database itself stumbles over is raised instead."""
    on_postgres = tx.dialect.name == "postgresql"
    if on_postgres:  # it has no check built in, but walks an index when it may not sort
        tx.exec_driver_sql("SET LOCAL enable_sort = off")
    elif (verdict := tx.exec_driver_sql("PRAGMA integrity_check(1)").scalar_one()) != "ok":
        yield str(verdict).splitlines()[-1]
    for table in all_tables().sorted_tables:
        for key in (table.primary_key.columns, *(index.columns for index in table.indexes)) if on_postgres else ():
            tx.execute(select(func.count()).select_from(select(*key).order_by(*key).subquery()))
        # Neither database checks what is inside a long value.
        words = [number for number, column in enumerate(table.c) if isinstance(column.type, Words)]
        try:
            for row in tx.execute(select(table), execution_options={"yield_per": 500}):
                yield from (f"zeros in {table.name}" for number in words if "\0" in row[number])
        except ValueError:
            yield f"a broken value in {table.name}"
