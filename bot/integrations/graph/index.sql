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
