"""Which workers are alive, so that a dead one's jobs move on.

On one machine a worker holds a file lock, which the kernel drops the moment that it dies. Across machines it writes a
heartbeat, timed by the database's clock.
"""

import fcntl
import secrets
import time
from pathlib import Path
from typing import IO

from sqlalchemy import func, select

from bot.store.database import Database
from bot.store.queues import jobs, workers
from bot.store.schema import Tx

HEARTBEAT_SECONDS = 2.0
SILENT_SECONDS = 10.0


class Presence:
    def __init__(self, database: Database) -> None:
        self.id = secrets.token_hex(8)
        self._shared = database.shared
        self._folder = database.state_dir / "workers"
        self._folder.mkdir(exist_ok=True)
        self._lock = None if self._shared else try_lock(self._folder / self.id)
        self._last_beat = self._steady_since = 0.0

    def beat(self, tx: Tx) -> None:
        """Show that we are alive, and free the jobs of workers that are not."""
        if time.monotonic() - self._last_beat < HEARTBEAT_SECONDS:
            return
        dead = self._silent(tx) if self._shared else self._unlocked(tx)
        for worker in dead:
            _remove(tx, worker)
        self._last_beat = time.monotonic()

    def leave(self, tx: Tx) -> None:
        _remove(tx, self.id)
        if self._lock:
            (self._folder / self.id).unlink(missing_ok=True)
            self._lock.close()

    def _silent(self, tx: Tx) -> list[str]:
        now = float(tx.execute(select(func.extract("epoch", func.clock_timestamp()))).scalar_one())
        self._register(tx, now)
        # After an outage everybody looks silent; give the others time to speak.
        if time.monotonic() - self._last_beat > SILENT_SECONDS / 2:
            self._steady_since = now
        patience = SILENT_SECONDS if now - self._steady_since > 2 * HEARTBEAT_SECONDS else float("inf")
        return [row.id for row in tx.execute(select(workers)) if now - row.seen_at > patience]

    def _unlocked(self, tx: Tx) -> list[str]:
        known = set(tx.scalars(select(workers.c.id)))
        if self.id not in known:
            self._register(tx, time.time())
        dead = []
        for worker in known - {self.id}:
            if lock := try_lock(self._folder / worker):
                (self._folder / worker).unlink(missing_ok=True)
                lock.close()
                dead.append(worker)
        return dead

    def _register(self, tx: Tx, now: float) -> None:
        if not tx.execute(workers.update().where(workers.c.id == self.id).values(seen_at=now)).rowcount:
            tx.execute(workers.insert().values(id=self.id, seen_at=now))


def is_alive(tx: Tx, worker: str) -> bool:
    return bool(tx.scalar(select(workers.c.id).where(workers.c.id == worker)))


def try_lock(file: Path) -> IO[bytes] | None:
    """An open file that holds the lock, or None if another process has it."""
    stream = file.open("ab")
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        stream.close()
        return None
    return stream


def _remove(tx: Tx, worker: str) -> None:
    tx.execute(jobs.update().where(jobs.c.worker == worker).values(worker=None))
    tx.execute(workers.delete().where(workers.c.id == worker))
