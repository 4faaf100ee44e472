"""What the index can tell. Uses are matched by name alone, so the answers may hold too much."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

MOST_ROWS = 500
MOST_EXPLORED = 5
MOST_NEIGHBOURS = 25
DEPTH = 3
COMMON = 3  # a name with more definitions than this is not followed further

_SYMBOLS = "SELECT file, number, name, full_name, kind, path, line, last FROM symbols JOIN files ON id = file"
_WITHIN = "(:path = '.' OR path = :path OR substr(path, 1, length(:path) + 1) = :path || '/')"
_BY_NAME = "[Uses are matched by name, so some may be of a namesake, and indirect ones are missed.]"


class Symbol(NamedTuple):
    file: int
    number: int
    name: str
    full_name: str
    kind: str
    path: str
    line: int
    last: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}-{self.last} {self.kind} {self.full_name}"


class Questions:
    """`path` is a file or folder, relative to the root. It narrows definitions; their users may be anywhere."""

    def __init__(self, index: sqlite3.Connection, name: str, path: str) -> None:
        self._index, self._name, self._path = index, name.removesuffix("()").replace("::", "."), path

    def status(self) -> Iterator[str]:
        for language, count in self._index.execute("SELECT language, count(*) FROM files GROUP BY 1 ORDER BY 2 DESC"):
            yield f"{language} files: {count}"
        for table in ("symbols", "uses"):
            yield f"{table.capitalize()}: {self._index.execute(f'SELECT count(*) FROM {table}').fetchone()[0]}"

    def symbols(self) -> Iterator[str]:
        order = "lower(name) != lower(:name), length(name), path, line" if self._name else "path, line"
        return map(str, self._select("instr(lower(full_name), lower(:name))", order))

    def explore(self) -> Iterator[str]:
        if not self._name:
            yield from self._outline()
            return
        for symbol in (found := self.named())[:MOST_EXPLORED]:
            yield str(symbol)
            inner = "SELECT number FROM symbols WHERE file = :file AND line >= :line AND last <= :last"
            used = f"SELECT DISTINCT name FROM uses WHERE file = :file AND inside IN ({inner})"
            known = f"{used} AND EXISTS (SELECT 1 FROM symbols WHERE symbols.name = uses.name) ORDER BY line LIMIT 60"
            if names := [name for (name,) in self._index.execute(known, symbol._asdict())]:
                yield f"  uses: {', '.join(names)}"
        if found:
            users = self._users(found[0].name)
            yield "Used by:" if users else "Used by nothing in the index."
            yield from (f"  {place}" for place, _, _ in users[:MOST_NEIGHBOURS])
            if found[MOST_EXPLORED:] or users[MOST_NEIGHBOURS:]:
                yield "[There is more: see symbols and impact.]"
            yield _BY_NAME

    def impact(self) -> Iterator[str]:
        names = sorted({symbol.name for symbol in self.named() if self._name or not self._is_common(symbol.name)})
        if not names:
            return
        yield _BY_NAME
        yield f"[Names with more than {COMMON} definitions are followed only when asked for.]"
        seen, shown = set(names), set()
        for depth in range(1, DEPTH + 1):
            users = [user for name in names for user in self._users(name)]
            places = [place for place, path, _ in users if place not in shown and (self._name or path != self._path)]
            if places or depth == 1:
                yield f"{depth} steps away:" if depth > 1 else "Used directly by:" if places else "Used by nothing."
            yield from (f"  {place}" for place in dict.fromkeys(places))
            names = sorted(name for name in {name for _, _, name in users} - seen if name and not self._is_common(name))
            seen.update(names)
            shown.update(places)

    def named(self) -> list[Symbol]:
        if not self._name:
            return self._select("1", "path, line")
        fits = "name = :last AND (full_name = :name OR substr(full_name, -length(:name) - 1) = '.' || :name)"
        return self._select(fits, "path, line")

    def _outline(self) -> Iterator[str]:
        files = f"SELECT id, path FROM files WHERE {_WITHIN} ORDER BY path"
        found = self._index.execute(files, {"path": self._path}).fetchall()
        if len(found) == 1:
            yield from map(str, self.named())
            return
        for file, path in found:
            top = "SELECT name FROM symbols WHERE file = ? AND name = full_name AND kind != 'variable' LIMIT 12"
            yield f"{path}: {', '.join(name for (name,) in self._index.execute(top, [file]))}"

    def _select(self, condition: str, order: str) -> list[Symbol]:
        values = {"name": self._name, "last": self._name.rpartition(".")[2], "path": self._path}
        query = f"{_SYMBOLS} WHERE {condition} AND {_WITHIN} ORDER BY {order} LIMIT {MOST_ROWS}"
        return [Symbol(*row) for row in self._index.execute(query, values)]

    def _users(self, name: str) -> list[tuple[str, str, str]]:
        """Each place as text, its file, and the name of the symbol around it."""
        rows = self._index.execute(
            "SELECT path, uses.line, full_name, symbols.name FROM uses JOIN files ON id = uses.file"
            " LEFT JOIN symbols ON symbols.file = uses.file AND number = inside"
            f" WHERE uses.name = ? ORDER BY path, uses.line LIMIT {MOST_ROWS}",
            [name],
        )
        return [(f"{path}:{line} {full or '(top level)'}", path, user or "") for path, line, full, user in rows]

    def _is_common(self, name: str) -> bool:
        return bool(self._index.execute("SELECT count(*) FROM symbols WHERE name = ?", [name]).fetchone()[0] > COMMON)
