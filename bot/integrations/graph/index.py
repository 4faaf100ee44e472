"""The index file. It holds names and line numbers, never source text, and can always be built again."""

import sqlite3
from pathlib import Path

from bot.domain.package_data import data_text

VERSION = 1  # part of the file's name: raise it with any change to index.sql or the queries
TOP_LEVEL = -1  # `inside`, for a use outside any symbol


def connect(file: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(file, timeout=30)
    try:
        connection.executescript(data_text("integrations/graph/index.sql"))
    except sqlite3.Error:
        connection.close()
        raise
    return connection
