"""Keeping files that a person may edit the same on all workers, through Postgres. On SQLite all share the folders.

Beside the files lies a record of the version that each last had in common with the database. One that differs from
its record was edited here; one that agrees with it, but not with the database, is stale.
"""

import hashlib
import json
import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Column, LargeBinary, Table, Text, select

from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH
from bot.store import locks, settings
from bot.store.database import Database, StoreTrouble
from bot.store.drafts import replacing
from bot.store.schema import Json, Tx, metadata

log = logging.getLogger(__name__)

mirrored = Table(
    "mirrored",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("history", Json, nullable=False),  # digests, oldest first, ending with the present one
    Column("data", LargeBinary),
)

DELETED = ""
MOST_REMEMBERED = 200

Digests = Mapping[str, str | None]  # by name; None for one that can't be read, which is left alone


def digest_of(data: bytes | None) -> str:
    return DELETED if data is None else hashlib.sha256(data).hexdigest()[:32]


class Mirror(ABC):
    def __init__(self, database: Database, kind: str, record: Path) -> None:
        self._database, self._kind, self._record = database, kind, record
        self._key = f"mirror:{kind}"  # of its lock, and of a fact that changes with its rows
        self._agreed: tuple[str, Digests] | None = None
        self._trouble = ""

    @abstractmethod
    def present(self) -> Digests: ...

    @abstractmethod
    def load(self, name: str) -> bytes | None: ...

    @abstractmethod
    def store(self, changes: Mapping[str, bytes | None], replaceable: Digests) -> None:
        """Write, or with None delete. What does not have its digest in `replaceable` is an edit, and must be kept."""

    def announce(self, tx: Tx, name: str) -> None:  # noqa: B027
        """The database has this name for the first time."""

    async def refresh(self) -> None:
        if self._database.shared and await self._database.read(self._is_behind):
            await self._database.do(self._try_to_catch_up)

    def refresh_blocking(self) -> None:
        """While the database is down, what is here has to do."""
        if self._database.shared and not self._database.trouble:
            with suppress(StoreTrouble):
                self._database.blocking(lambda tx: self._try_to_catch_up(tx) if self._is_behind(tx) else None)

    def catch_up(self, tx: Tx) -> None:
        """Exchange changes with the database. No other worker's can come in until the transaction ends."""
        if not self._database.shared or tx.info.get(self._key):  # what we have just sent may yet be rolled back
            return
        locks.name(tx, self._key)
        tx.info[self._key] = True
        stamp, here, known = settings.get(tx, self._key, ""), self.present(), self._read_record()
        rows = tx.execute(select(mirrored.c.name, mirrored.c.digest).filter_by(kind=self._kind))
        there: dict[str, str] = {row.name: row.digest for row in rows}
        record, edited, replaceable = dict(known), [], dict[str, str | None]()
        for name in here.keys() | there.keys():
            ours, theirs = here.get(name, DELETED), there.get(name)
            if ours is None:
                continue
            if ours != theirs:
                common, since = _in_common(self._column(tx, name, "history") or [], *known.get(name, [None]))
                if theirs in (None, common):
                    edited.append(name)
                else:
                    replaceable[name] = ours if ours == common or ours in since else None
            record[name] = [theirs]
        self.store({name: self._column(tx, name, "data") for name in replaceable}, replaceable)
        if edited:
            self._send(tx, edited, record)
        elif record != known:
            self._write_record(record)
        if not (edited or replaceable):
            self._agreed = stamp, here

    def publish(self, tx: Tx, name: str) -> None:
        """Store what the bot has written since `catch_up`, in the transaction that records it."""
        if self._database.shared:
            self._send(tx, [name], self._read_record())

    def start_over(self, tx: Tx) -> None:
        """What is here replaces what the database had."""
        tx.execute(mirrored.delete().filter_by(kind=self._kind))
        self.catch_up(tx)

    def _is_behind(self, tx: Tx) -> bool:
        stamp = settings.peek(tx, self._key, "")
        try:
            return self._agreed != (stamp, self.present())
        except Problem:
            return True

    def _try_to_catch_up(self, tx: Tx) -> None:
        """A folder that can't be written must not hold up the work that doesn't need it."""
        try:
            self.catch_up(tx)
        except StoreTrouble:
            raise
        except Problem as problem:
            if self._trouble != (trouble := ENGLISH.tell_plain(problem)):
                log.error("This worker's %s differ from the others'. %s", self._kind, trouble)
            self._trouble = trouble

    def _send(self, tx: Tx, names: list[str], record: dict[str, list[str | None]]) -> None:
        """The record is written before the commit, so it keeps the earlier version too."""
        contents = {name: self.load(name) for name in names}
        sent = {name: [record.get(name, [None])[0], digest_of(data)] for name, data in contents.items()}
        self._write_record(record | sent)
        for name, data in contents.items():
            earlier = self._column(tx, name, "history") or []
            row = {"digest": digest_of(data), "history": [*earlier, digest_of(data)][-MOST_REMEMBERED:], "data": data}
            if earlier:
                tx.execute(mirrored.update().filter_by(kind=self._kind, name=name), row)
            else:
                tx.execute(mirrored.insert().values(kind=self._kind, name=name), row)
                self.announce(tx, name)
        settings.put(tx, self._key, secrets.token_hex(8))

    def _column(self, tx: Tx, name: str, column: str) -> Any:
        return tx.scalar(select(mirrored.c[column]).filter_by(kind=self._kind, name=name))

    def _read_record(self) -> dict[str, list[str | None]]:
        with suppress(OSError, ValueError, AttributeError, TypeError):
            return {name: [first, *rest[:1]] for name, (first, *rest) in json.loads(self._record.read_text()).items()}
        return {}

    def _write_record(self, record: Mapping[str, list[str | None]]) -> None:
        with replacing(self._record, folders=True) as stream:
            stream.write(json.dumps(record).encode())


def _in_common(history: list[str], seen: str | None, sent: str | None = None) -> tuple[str | None, list[str]]:
    """The last version that both sides had, and those that the database has had since."""
    since = _after(seen, history)
    return (sent, _after(sent, since)) if sent in since else (seen, since)


def _after(digest: str | None, history: list[str]) -> list[str]:
    """All of it, if it lacks the digest."""
    last = max((index for index, each in enumerate(history) if each == digest), default=-1)
    return history[last + 1 :]
