"""One index for each folder, kept in the state folder and brought up to date before every answer."""

import asyncio
import hashlib
import json
import os
import sqlite3
import sys
from asyncio.subprocess import DEVNULL, PIPE
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bot.config.schema import Config
from bot.domain.waiting import communicate
from bot.hosts.commands import scrubbed_environment
from bot.hosts.files.protection import Survey
from bot.hosts.files.walking import Report
from bot.integrations.graph.parsing import VERSION, connect
from bot.integrations.graph.questions import Questions, Symbol
from bot.integrations.graph.sources import LARGEST_FILE, Listing, list_sources

MOST_INDEXES = 20

Stale = list[tuple[str, int, int]]


@dataclass(frozen=True)
class Answer:
    text: str
    source: Symbol | None = None  # the one symbol whose source belongs with it


class Graphs:
    def __init__(self, config: Config) -> None:
        self._config, self._folder = config, config.state_dir / "graph"
        self._locks: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def ask(self, root: Path, hidden: Sequence[Path], action: str, name: str, place: Path, size: int) -> Answer:
        file = self._folder / f"{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}-{VERSION}.sqlite"
        async with self._locks[root]:
            listing = await asyncio.to_thread(list_sources, root, Survey(hidden))
            stale = await asyncio.to_thread(self._compare, file, listing)
            notes = [await self._parse(file, root, stale) if stale else ""]
            notes.append("The folder has too many files, so only some are indexed." * listing.cut)
            if action == "status":
                notes.append(f"Index of {root}. Files read just now: {len(stale)}.")
                notes.append(f"Skipped as over {LARGEST_FILE:,} bytes: {listing.too_large}." * bool(listing.too_large))
            elif root != self._config.workspace:
                notes.append(f"Paths are relative to {root}.")
            return await asyncio.to_thread(_answer, file, action, name, str(place.relative_to(root)), size, notes)

    def _compare(self, file: Path, listing: Listing) -> Stale:
        """Forget the files that are gone or changed, and name those that must be read."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch()
        for old in sorted(self._folder.glob("*.sqlite"), key=lambda each: each.stat().st_mtime)[:-MOST_INDEXES]:
            _remove(old)
        try:
            return _stale(file, listing)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            _remove(file)
            return _stale(file, listing)

    async def _parse(self, file: Path, root: Path, stale: Stale) -> str:
        """Returns a note if the index is left incomplete."""
        # With -P, nothing is imported from the current folder, which may be the project.
        command = sys.executable, "-P", "-m", "bot.integrations.graph.parsing", str(file), str(root)
        env, seconds = scrubbed_environment(self._config), self._config.limits.command_seconds
        process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=DEVNULL, stderr=PIPE, env=env)
        try:
            _, said = await communicate(process, json.dumps(stale).encode(), seconds)
        except TimeoutError:
            return f"Indexing stopped at the {seconds} s limit, so this is incomplete. Ask again to go on."
        reason = said.decode(errors="replace").strip().rpartition("\n")[2][:200] or f"exit {process.returncode}"
        return f"Indexing failed ({reason}), so this is incomplete. Use grep." if process.returncode else ""


def _remove(file: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{file}{suffix}").unlink(missing_ok=True)


def _stale(file: Path, listing: Listing) -> Stale:
    with closing(connect(file)) as index, index:
        known = {path: (time, size) for path, time, size in index.execute("SELECT path, modified, size FROM files")}
        gone = [[path] for path, stamp in known.items() if listing.files.get(path) != stamp]
        index.executemany("DELETE FROM files WHERE path = ?", gone)
    return [(path, *stamp) for path, stamp in listing.files.items() if known.get(path) != stamp]


def _answer(file: Path, action: str, name: str, path: str, size: int, notes: list[str]) -> Answer:
    with closing(connect(file)) as index:
        asked, report = Questions(index, name, path), Report(size)
        lines = {"explore": asked.explore, "symbols": asked.symbols, "impact": asked.impact, "status": asked.status}
        for line in lines[action]():
            report.add(line)
            if report.full:
                notes.append("Cut. Narrow it with name or path.")
                break
        found = asked.named() if action == "explore" and name else []
    nothing = "No such symbol is indexed. Try symbols with part of the name, or grep."
    return Answer(report.text(nothing, *notes), found[0] if len(found) == 1 else None)
