"""Reading one SQLite table without SQLAlchemy, whose import takes longer than a whole quick command."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

FILE_NAME = "planbot.db"
VERSION = "0005"  # the newest migration


def rows(state_dir: Path, table: str, columns: Sequence[str]) -> list[dict[str, Any]] | None:
    """None if it takes the real `Database` to create, migrate or explain the file."""
    try:
        with closing(sqlite3.connect(f"{(state_dir / FILE_NAME).as_uri()}?mode=rw", uri=True)) as connection:
            if connection.execute("SELECT version_num FROM alembic_version").fetchall() != [(VERSION,)]:
                return None
            found = connection.execute(f"SELECT {', '.join(columns)} FROM {table}")
            return [dict(zip(columns, row, strict=True)) for row in found]
    except sqlite3.Error:
        return None
