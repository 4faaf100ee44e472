"""How SQLite and Postgres are opened, and what their failures mean."""

import contextlib
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError, ProgrammingError

from bot.domain.problem import Problem

_POSTGRES_DEFAULTS = {
    "application_name": "planbot",
    "connect_timeout": "10",
    # Without these, a server that vanishes from the network is waited for for hours.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
# A frozen worker must not keep the one lock for ever.
_POSTGRES_OPTIONS = "-c idle_in_transaction_session_timeout=30000"


class StoreTrouble(Problem):
    """The database can't be used now. The work is still owed."""


def sqlite(file: Path) -> Engine:
    with contextlib.suppress(OSError):  # it exists, or connecting will say what is wrong
        file.touch(mode=0o600, exist_ok=False)
    engine = create_engine(URL.create("sqlite", database=str(file)), connect_args={"timeout": 30}, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _record: Any) -> None:
        connection.isolation_level = None  # the driver's own BEGIN takes the write lock too late
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA journal_size_limit = {16 << 20}")  # the log grows while a backup reads

    return engine


def postgres(url: str) -> Engine:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise StoreTrouble("store.bad_url") from None
    if parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise StoreTrouble("store.bad_url")
    query = {**_POSTGRES_DEFAULTS, **parsed.query, "options": f"{_POSTGRES_OPTIONS} {parsed.query.get('options', '')}"}
    try:
        return create_engine(parsed.set(drivername="postgresql+psycopg", query=query), hide_parameters=True)
    except ImportError:
        raise StoreTrouble("store.no_driver") from None
    except ArgumentError:
        raise StoreTrouble("store.bad_url") from None


def diagnose(error: DBAPIError, engine: Engine) -> StoreTrouble | None:
    """None if the statement itself is at fault, so that trying it again would only hold up its lane for ever."""
    code = getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", None) or ""
    forbidden, over_a_limit = code == "42501", code.startswith("54")
    if over_a_limit or (isinstance(error, IntegrityError | DataError | ProgrammingError) and not forbidden):
        return None
    url = engine.url
    place = url.database if url.drivername == "sqlite" else url.set("postgresql", query={}).render_as_string()
    reason = str(error.orig).strip().partition("\n")[0].rstrip(".") or type(error.orig).__name__
    if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")):
        return StoreTrouble("store.damaged", place=place, reason=reason)
    if code in ("SQLITE_FULL", "53100"):
        return StoreTrouble("store.full", place=place)
    if code.startswith("SQLITE_IOERR"):  # a quota or a limit on file size looks like this too
        return StoreTrouble("store.unwritable", place=place, reason=reason)
    return StoreTrouble("store.unavailable", place=place, reason=reason)
