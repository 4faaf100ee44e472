"""Parsing files into the index, as a process of its own: `python -m` this, with the index and the root folder.

tree-sitter holds the interpreter's lock and much memory while it works, and a grammar's fault would end the bot.
"""

import importlib
import json
import os
import re
import sqlite3
import sys
import time
from functools import cache
from pathlib import Path

import tree_sitter

from bot.domain.package_data import data_text
from bot.domain.text import decode_text
from bot.integrations.graph.sources import Language, language_of

VERSION = 1  # part of the file's name: raise it with any change to index.sql or the queries
TOP_LEVEL = -1  # `inside`, for a use outside any symbol
COMMIT_SECONDS = 1  # what is committed survives a time limit
_LONGEST_NAME = 200

Symbol = tuple[int, str, str, str, int, int]  # number, name, full name, kind, first line, last line
Use = tuple[int, str, int]  # the number of the symbol around it, name, line


def connect(file: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(file, timeout=30)
    try:
        connection.executescript(data_text("integrations/graph/index.sql"))
    except sqlite3.Error:
        connection.close()
        raise
    return connection


@cache
def _tools(language: Language) -> tuple[tree_sitter.Parser, tree_sitter.Query]:
    module, _, function = language.grammar.partition(".")
    grammar = tree_sitter.Language(getattr(importlib.import_module(module), function)())
    return tree_sitter.Parser(grammar), tree_sitter.Query(grammar, language.query)


def extract(language: Language, source: bytes) -> tuple[list[Symbol], list[Use]]:
    def text(node: tree_sitter.Node) -> str:
        return source[node.start_byte : node.end_byte][:_LONGEST_NAME].decode(errors="replace")

    parser, query = _tools(language)
    marks: list[tuple[int, int, str, str, str, tree_sitter.Node]] = []  # start, -end, kind, name, owner
    defining = set()
    for _, found in tree_sitter.QueryCursor(query).matches(parser.parse(source).root_node):
        if "use" in found:
            node = found["use"][0]
            marks.append((node.start_byte, 0, "", text(node), "", node))
        else:
            named, owners = found.pop("name")[0], found.pop("owner", ())
            ((kind, (node, *_)),) = found.items()
            owner = "".join(re.sub(r"\[.*|\W", "", text(each)) + "." for each in owners)
            marks.append((node.start_byte, -node.end_byte, kind, text(named), owner, node))
            defining.add(named.start_byte)
    symbols: list[Symbol] = []
    uses: dict[tuple[int, str], int] = {}
    around = [(len(source) + 1, TOP_LEVEL, "")]  # end, number, prefix
    for start, end, kind, name, owner, node in sorted(marks, key=lambda mark: mark[:2]):
        while around[-1][0] <= start:
            around.pop()
        if kind:
            full_name = (around[-1][2] + owner + name)[-_LONGEST_NAME:]
            around.append((-end, len(symbols), full_name + "."))
            symbols.append((len(symbols), name, full_name, kind, node.start_point[0] + 1, node.end_point[0] + 1))
        elif start not in defining:
            uses.setdefault((around[-1][1], name), node.start_point[0] + 1)
    return symbols, [(*key, line) for key, line in uses.items()]


def _add(index: sqlite3.Connection, root: Path, path: str, modified: int, size: int) -> None:
    if not (language := language_of(path)):
        return
    try:  # it may have become a link or a FIFO since it was listed
        with os.fdopen(os.open(root / path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
            source = decode_text(opened.read(size) or b"", "replace").encode()
    except OSError:
        source = b""
    symbols, uses = extract(language, b"" if b"\0" in source else source)
    index.execute("DELETE FROM files WHERE path = ?", [path])
    file = index.execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?)", [path, language.name, modified, size]).lastrowid
    index.executemany("INSERT INTO symbols VALUES (?, ?, ?, ?, ?, ?, ?)", [(file, *symbol) for symbol in symbols])
    index.executemany("INSERT INTO uses VALUES (?, ?, ?, ?)", [(file, *use) for use in uses])


def main() -> None:
    index, committed = connect(Path(sys.argv[1])), time.monotonic()
    for path, modified, size in json.load(sys.stdin):
        _add(index, Path(sys.argv[2]), path, modified, size)
        if time.monotonic() > committed + COMMIT_SECONDS:
            index.commit()
            committed = time.monotonic()
    index.commit()
    index.close()


if __name__ == "__main__":
    main()
