"""Proving that workers see the same folders.

A newcomer leaves a fresh token in each, and a worker that is already serving looks for it. A copy of the folders fails
that test. The first worker has nobody to differ from, so a restore or a move of the folders needs no ceremony.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from sqlalchemy import select

from bot.bus.presence import Presence
from bot.domain.problem import Problem
from bot.store.database import Database
from bot.store.schema import Tx
from bot.store.tables import workers

KNOCKING, MEMBER = "knocking", "member"  # any other standing names the setting whose folder is not shared
PATIENCE_SECONDS = 30


async def join(database: Database, presence: Presence, folders: Mapping[str, Path]) -> None:
    """Return once this worker may serve, and vouch for later ones. `folders` is keyed by setting."""
    presence.standing, deadline = KNOCKING, time.monotonic() + PATIENCE_SECONDS
    with _tokens(presence.id, folders):
        while (standing := await database.do(_knock, presence)) == KNOCKING:
            if time.monotonic() > deadline:
                raise Problem("store.no_voucher", seconds=PATIENCE_SECONDS)
            await asyncio.sleep(0.1)
    if standing != MEMBER:
        raise Problem("store.not_shared", setting=standing, path=str(folders[standing]))
    presence.standing, presence.on_beat = MEMBER, partial(_vouch, folders)


@contextlib.contextmanager
def _tokens(worker: str, folders: Mapping[str, Path]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for folder in folders.values():
            try:
                _token(folder, worker).touch()
            except OSError as error:
                raise Problem("store.cannot_write", path=str(folder), reason=error.strerror) from None
            stack.callback(_token(folder, worker).unlink, missing_ok=True)
        yield


def _knock(tx: Tx, presence: Presence) -> str:
    presence.hurry()
    presence.beat(tx)
    tx.execute(workers.update().filter_by(id=presence.id, standing="").values(standing=KNOCKING))
    standings: dict[str, str] = {row.id: row.standing for row in tx.execute(select(workers))}
    if MEMBER in standings.values():
        return standings[presence.id]
    tx.execute(workers.update().filter_by(id=presence.id).values(standing=MEMBER))
    return MEMBER


def _vouch(folders: Mapping[str, Path], tx: Tx) -> None:
    for worker in tx.scalars(select(workers.c.id).filter_by(standing=KNOCKING)).all():
        missing = (setting for setting, folder in folders.items() if not os.path.lexists(_token(folder, worker)))
        tx.execute(workers.update().filter_by(id=worker).values(standing=next(missing, MEMBER)))


def _token(folder: Path, worker: str) -> Path:
    return folder / f".planbot-{worker}"
