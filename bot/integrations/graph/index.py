"""The index file. It holds names and line numbers, never source text, and can always be built again."""

import sqlite3
from pathlib import Path

VERSION = 1  # part of the file's name: raise it with any change to the tables or the queries

_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, path TEXT UNIQUE, language TEXT, modified INT, size INT);
CREATE TABLE IF NOT EXISTS symbols (
  file INT REFERENCES files ON DELETE CASCADE, number INT, name TEXT, full_name TEXT, kind TEXT, line INT, last INT,
  PRIMARY KEY (file, number)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS uses (
  file INT REFERENCES files ON DELETE CASCADE, inside INT, name TEXT, line INT,
  PRIMARY KEY (file, inside, name)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS symbols_by_name ON symbols (name);
CREATE INDEX IF NOT EXISTS uses_by_name ON uses (name);
"""
TOP_LEVEL = -1  # `inside`, for a use outside any symbol


def connect(file: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(file, timeout=30)
    try:
        connection.executescript(_TABLES)
    except sqlite3.Error:
        connection.close()
        raise
    return connection
