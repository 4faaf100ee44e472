"""A backup is a zip file: each table as JSON lines, which either database can read, and the files that go with them."""

import contextlib
import json
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import IO

from sqlalchemy import MetaData, Table, func, select
from sqlalchemy.exc import InterfaceError, OperationalError, StatementError

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.store import upgrade, vault
from bot.store.database import Database
from bot.store.drafts import remove_drafts, replacing
from bot.store.mirror import mirrored
from bot.store.rates import rates
from bot.store.schema import Tx, all_tables
from bot.store.settings import facts
from bot.store.tables import duties, jobs, workers

MANIFEST = "planbot.json"
BATCH = 500

_FILE = re.compile(r"known_hosts|machines/[0-9a-f]{16}|snapshots/[0-9a-f]{64}|(plans|runbooks)/[^/\0]{1,250}\.[mM][dD]")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, TypeError, RuntimeError, StatementError)


def write(database: Database, config: Config, file: Path) -> None:
    database.check()
    remove_drafts(file.parent)
    with replacing(file) as stream, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zip:
        zip.writestr(MANIFEST, json.dumps({"format": upgrade.VERSION}))
        with database.frozen_view() as tx:
            for name, table in _tables(all_tables()).items():
                with zip.open(name, "w", force_zip64=True) as lines:
                    in_order = select(table).order_by(*table.primary_key)  # a lane's first job must go in first
                    for row in tx.execute(in_order, execution_options={"yield_per": BATCH}):
                        lines.write(json.dumps(row._asdict()).encode() + b"\n")
            # A file is written before the row that names it, so those read afterwards include every one.
            files = _files(config.state_dir, config.workspace)
            for name in vault.names(tx, "snapshots") - files.keys():
                _write_from_vault(tx, config, name, zip)
        for name, path in files.items():
            with contextlib.suppress(FileNotFoundError):
                zip.write(path, name)


def _write_from_vault(tx: Tx, config: Config, name: str, zip: zipfile.ZipFile) -> None:
    """Decrypted, so that the backup needs no key."""
    if (parts := vault.read(tx, config, name)) is None:
        raise Problem("store.sealed", name=name)
    try:
        with zip.open(name, "w", force_zip64=True) as stream:
            stream.writelines(parts)
    except ValueError:
        raise Problem("store.sealed", name=name) from None


def is_empty(tx: Tx, state_dir: Path, workspace: Path) -> bool:
    tables = set(_tables(all_tables()).values()) - {facts}  # merely starting leaves some of those
    files = [name for name in _files(state_dir, workspace) if not name.startswith("machines/")]
    return not (files or any(tx.execute(select(table).limit(1)).first() for table in tables))


def restore(tx: Tx, file: Path, state_dir: Path, workspace: Path, settle: Callable[[Tx], None]) -> None:
    """No file is touched until the whole archive has been read, and its rows have gone in."""
    try:
        with zipfile.ZipFile(file) as zip:
            names = _load_tables(tx, zip)
            for table in (workers, duties):
                tx.execute(table.delete())
            # No claim of a worker that is still alive may match a restored job.
            tx.execute(jobs.update().values(worker=None, claims=jobs.c.claims + 1_000_000))
            settle(tx)
            for folder in (state_dir, state_dir / "snapshots", workspace / "plans", workspace / "runbooks"):
                remove_drafts(folder)
            for name in names:
                target = (workspace if name.startswith(("plans/", "runbooks/")) else state_dir) / name
                if name.startswith("machines/") and target.exists():  # a machine that has a name stays what it is
                    continue
                with zip.open(name) as source, replacing(target, folders=True) as stream:
                    shutil.copyfileobj(source, stream)
    except (*_DAMAGE, AttributeError, OSError) as error:
        if isinstance(error, OperationalError | InterfaceError):  # the database's trouble, not the file's
            raise
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise Problem("store.bad_backup", path=str(file), reason=reason) from None


def _load_tables(tx: Tx, zip: zipfile.ZipFile) -> set[str]:
    """Returns the names of the archive's files. An older format's rows go into its own tables, and are migrated."""
    if not re.fullmatch("(?!0000)[0-9]{4}", found := json.loads(zip.read(MANIFEST))["format"]):
        raise ValueError(f"its format is {found!r}")
    if found > upgrade.VERSION:
        raise Problem("store.backup_format", found=found, known=upgrade.VERSION)
    if broken := zip.testzip():
        raise ValueError(f"{broken!r} is damaged")
    tables = _tables(all_tables() if found == upgrade.VERSION else upgrade.go_back(tx, found))
    names = set(zip.namelist()) - {MANIFEST, *tables}
    if stray := next((name for name in names if not _FILE.fullmatch(name)), None):
        raise ValueError(f"it holds {stray!r}")
    for name, table in tables.items():
        with zip.open(name) as lines:
            _fill(tx, table, lines)
    upgrade.bring_up_to_date(tx)
    return names


def _fill(tx: Tx, table: Table, lines: IO[bytes]) -> None:
    tx.execute(table.delete())
    while rows := [json.loads(line) for line in islice(lines, BATCH)]:
        tx.execute(table.insert(), rows)
    if tx.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
        following = func.coalesce(func.max(serial), 0) + 1
        tx.execute(select(func.setval(func.pg_get_serial_sequence(table.name, serial.name), following, False)))


def _tables(metadata: MetaData) -> dict[str, Table]:
    """By their names in the archive. Who is at work just now is no part of a backup, and files go as files."""
    left_out = [table.name for table in (workers, duties, rates, mirrored, vault.vault, vault.keys)]
    tables = (table for table in metadata.sorted_tables if table.name not in left_out)
    return {f"tables/{table.name}.jsonl": table for table in tables}


def _files(state_dir: Path, workspace: Path) -> dict[str, Path]:
    places = [(state_dir, pattern) for pattern in ("known_hosts", "machines/*", "snapshots/*")]
    places += [(workspace, "plans/*"), (workspace, "runbooks/*")]
    found = {str(path.relative_to(root)): path for root, pattern in places for path in root.glob(pattern)}
    plain = {name: path for name, path in found.items() if path.is_file() and not path.is_symlink()}
    return {name: path for name, path in plain.items() if _FILE.fullmatch(name)}
