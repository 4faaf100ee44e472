"""Which machine "this machine" is, so that what was changed on one is never judged or taken back on another."""

import hashlib
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from bot.domain.problem import Problem
from bot.store import locks, settings
from bot.store.database import Database
from bot.store.drafts import read_or_create
from bot.store.schema import Tx

_FIRST = "first_machine"  # the fact that says where unmarked changes were made

_meant: ContextVar[str | None] = ContextVar("meant_machine", default=None)


@dataclass(frozen=True)
class Machine:
    """Changes are marked with a machine only on Postgres, and earlier releases marked none."""

    name: str = ""
    mark: str = ""
    first: str = ""

    def named(self, mark: str) -> str:
        return mark or self.first

    def is_here(self, mark: str) -> bool:
        return self.named(mark) == self.name

    def require(self, mark: str | None = None) -> None:
        """With no mark, that of the work in hand."""
        if (mark := _meant.get() if mark is None else mark) is not None and not self.is_here(mark):
            raise Problem("hosts.other_machine", machine=self.named(mark) or "?", here=self.name)


@contextmanager
def meaning(mark: str) -> Iterator[None]:
    """In the block, a host with no name is that machine, which any other can't reach."""
    token = _meant.set(mark)
    try:
        yield
    finally:
        _meant.reset(token)


def identify(database: Database, *, restored: bool = False) -> Machine:
    """Workers are on one machine if they have the same `state_dir` and the same /etc/machine-id. It blocks."""
    file = database.state_dir / "machines" / _system()
    if not (database.shared or file.parent.exists()):
        return Machine()
    was_first = restored or (not file.parent.exists() and (database.state_dir / "workers").exists())
    name = read_or_create(file, f"{socket.gethostname()}-{secrets.token_hex(3)}")

    def first(tx: Tx) -> str:
        locks.name(tx, _FIRST)
        if was_first and not settings.get(tx, _FIRST):
            settings.put(tx, _FIRST, name)
        return str(settings.get(tx, _FIRST, ""))

    return Machine(name, name, database.blocking(first)) if database.shared else Machine(name, "", name)


def _system() -> str:
    """Not the host name, which a container gets anew with every upgrade."""
    found = b""
    with suppress(OSError):
        found = Path("/etc/machine-id").read_bytes()
    return hashlib.sha256(b"planbot" + found).hexdigest()[:16]
