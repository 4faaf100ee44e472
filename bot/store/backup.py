"""A backup is a zip file: each table as JSON lines, which either database can read, and the files that go with them."""

import contextlib
import json
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO

from sqlalchemy import Table, func, select
from sqlalchemy.exc import InterfaceError, OperationalError, StatementError

from bot.domain.problem import Problem
from bot.store.database import Database
from bot.store.queues import duties, jobs, workers
from bot.store.schema import Tx, all_tables
from bot.store.upgrade import VERSION

MANIFEST = "planbot.json"
BATCH = 500

_FILE = re.compile(r"known_hosts|snapshots/[0-9a-f]{64}|plans/[^/\0]{1,250}\.[mM][dD]")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, TypeError, RuntimeError, StatementError)


def write(database: Database, workspace: Path, file: Path) -> None:
    with _replacing(file) as stream, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zip:
        zip.writestr(MANIFEST, json.dumps({"format": VERSION}))
        with database.frozen_view() as tx:
            for table in _tables():
                with zip.open(_name(table), "w", force_zip64=True) as lines:
                    for row in tx.execute(select(table), execution_options={"yield_per": BATCH}):
                        lines.write(json.dumps(row._asdict()).encode() + b"\n")
        # A file is written before the row that names it, so those read afterwards include every one.
        for name, path in _files(database.state_dir, workspace).items():
            with contextlib.suppress(FileNotFoundError):
                zip.write(path, name)


def is_empty(tx: Tx, state_dir: Path, workspace: Path) -> bool:
    tables = (table for table in _tables() if table.name != "facts")  # merely starting leaves some of those
    return not (_files(state_dir, workspace) or any(tx.execute(select(table).limit(1)).first() for table in tables))


def restore(tx: Tx, file: Path, state_dir: Path, workspace: Path, settle: Callable[[Tx], None]) -> None:
    """No file is touched until the whole archive has been read, and its rows have gone in."""
    try:
        with zipfile.ZipFile(file) as zip:
            names = _checked(zip)
            for table in (workers, duties):
                tx.execute(table.delete())
            for table in _tables():
                with zip.open(_name(table)) as lines:
                    _fill(tx, table, lines)
            # No claim of a worker that is still alive may match a restored job.
            tx.execute(jobs.update().values(worker=None, claims=jobs.c.claims + 1_000_000))
            settle(tx)
            for name in names:
                target = (workspace if name.startswith("plans/") else state_dir) / name
                with zip.open(name) as source, _replacing(target, folders=True) as stream:
                    shutil.copyfileobj(source, stream)
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OperationalError | InterfaceError):  # the database's trouble, not the file's
            raise
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise Problem("store.bad_backup", path=str(file), reason=reason) from None


def _checked(zip: zipfile.ZipFile) -> list[str]:
    if (found := json.loads(zip.read(MANIFEST))["format"]) != VERSION:
        raise Problem("store.backup_format", found=found, known=VERSION)
    names = sorted(set(zip.namelist()) - {MANIFEST, *map(_name, _tables())})
    if stray := next((name for name in names if not _FILE.fullmatch(name)), None):
        raise ValueError(f"it holds {stray!r}")
    if broken := zip.testzip():
        raise ValueError(f"{broken!r} is damaged")
    return names


def _fill(tx: Tx, table: Table, lines: IO[bytes]) -> None:
    tx.execute(table.delete())
    while rows := [json.loads(line) for line in islice(lines, BATCH)]:
        tx.execute(table.insert(), rows)
    if tx.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
        following = func.coalesce(func.max(serial), 0) + 1
        tx.execute(select(func.setval(func.pg_get_serial_sequence(table.name, serial.name), following, False)))


def _tables() -> list[Table]:
    return [table for table in all_tables().sorted_tables if table not in (workers, duties)]


def _name(table: Table) -> str:
    return f"tables/{table.name}.jsonl"


def _files(state_dir: Path, workspace: Path) -> dict[str, Path]:
    places = (state_dir, "known_hosts"), (state_dir, "snapshots/*"), (workspace, "plans/*")
    found = {str(path.relative_to(root)): path for root, pattern in places for path in root.glob(pattern)}
    return {name: path for name, path in found.items() if _FILE.fullmatch(name) and _is_plain(path)}


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


@contextlib.contextmanager
def _replacing(file: Path, *, folders: bool = False) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all, and only its owner can read it."""
    try:
        if folders:
            file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".planbot-", delete=False) as draft:
            try:
                yield draft.file
                draft.flush()
                os.fsync(draft.fileno())
                Path(draft.name).replace(file)
            finally:
                Path(draft.name).unlink(missing_ok=True)
    except OSError as error:
        raise Problem("store.cannot_write", path=str(file), reason=error.strerror) from None
