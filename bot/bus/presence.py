"""Which workers are alive, so that a dead one's jobs and duties move on.

A worker holds a file lock, which the kernel drops the moment that it dies. Other machines can't rely on that, so on
Postgres it also writes a heartbeat, timed by the database's clock.
"""

import asyncio
import contextlib
import fcntl
import logging
import secrets
import socket
import time
from pathlib import Path
from typing import IO, Any

from sqlalchemy import Row, func, select

from bot.bus.channel import Channel, Reception
from bot.domain.waiting import cancel
from bot.store import locks
from bot.store.database import Database, StoreTrouble
from bot.store.schema import Tx
from bot.store.tables import duties, jobs, workers
from bot.telemetry.health import Health

log = logging.getLogger(__name__)

FOLDER = "workers"
HEARTBEAT_SECONDS = 1.0
SILENT_SECONDS = 10.0
CHECK_SECONDS = 0.25


class Presence:
    def __init__(self, database: Database) -> None:
        self.id = secrets.token_hex(8)
        self.standing = ""  # see `serving`
        self.wanted: frozenset[str] = frozenset()  # duties that one worker at a time has, such as polling
        self.evicted = False  # taken for dead, so that its jobs are others' by now
        self._database, self._shared = database, database.shared
        self._folder = database.state_dir / FOLDER
        try:
            self._folder.mkdir(exist_ok=True)
            self._lock = try_lock(self._folder / self.id)
        except OSError as error:
            raise StoreTrouble("store.no_folder", path=str(self._folder), reason=error.strerror) from None
        self._duties: frozenset[str] = frozenset()
        self._known = False
        self._last_beat = self._next_beat = self._steady_since = float("-inf")

    def has(self, duty: str) -> bool:
        """A worker that is cut off from Postgres gives its duties up, since another will take them."""
        return duty in self._duties and not (self._shared and time.monotonic() - self._last_beat > SILENT_SECONDS)

    def hurry(self) -> None:
        """Don't skip the next beat."""
        self._next_beat = float("-inf")

    async def beat_now(self) -> None:
        def beat(tx: Tx) -> None:
            self.hurry()
            self.beat(tx)

        try:
            await self._database.do(beat)
        except StoreTrouble:  # the worker reports it, and tries again
            self.hurry()

    def beat(self, tx: Tx) -> None:
        """Show that we are alive, and free the jobs and duties of workers that are not."""
        if time.monotonic() < self._next_beat:
            return
        locks.name(tx, "workers")
        now, others = _clock(tx), {row.id: row for row in tx.execute(select(workers))}
        if not others.pop(self.id, None):
            self.evicted = self.evicted or self._known
            tx.execute(workers.insert().values(id=self.id, seen_at=now, machine=_machine(), standing=self.standing))
        elif self._shared:
            tx.execute(workers.update().filter_by(id=self.id).values(seen_at=now))
        # After an outage everybody looks silent; give the others time to speak.
        if time.monotonic() - self._last_beat > SILENT_SECONDS / 2:
            self._steady_since = now
        steady = now - self._steady_since > SILENT_SECONDS / 2
        for other in others.values():
            if _has_died(other, self._folder, self._shared) or (steady and self._shared and _is_silent(other, now)):
                self._remove(tx, other.id)
        self._share_duties(tx)
        self._known, self._last_beat = True, time.monotonic()
        self._next_beat = self._last_beat + HEARTBEAT_SECONDS

    def leave(self, tx: Tx) -> None:
        self._remove(tx, self.id)

    def close(self) -> None:
        if self._lock:
            self._lock.close()

    def _share_duties(self, tx: Tx) -> None:
        if not (self.wanted or self._duties):
            return
        holders = {row.name: row.worker for row in tx.execute(select(duties))}
        for duty in self.wanted - holders.keys():
            tx.execute(duties.insert().values(name=duty, worker=self.id))
        for duty in self._duties - self.wanted:
            tx.execute(duties.delete().filter_by(name=duty, worker=self.id))
        self._duties = frozenset(duty for duty in self.wanted if holders.get(duty, self.id) == self.id)

    def _remove(self, tx: Tx, worker: str) -> None:
        tx.execute(jobs.update().where(jobs.c.worker == worker).values(worker=None))
        tx.execute(duties.delete().filter_by(worker=worker))
        tx.execute(workers.delete().filter_by(id=worker))
        if worker == self.id or not _is_locked(self._folder / worker):
            with contextlib.suppress(OSError):
                (self._folder / worker).unlink()


def anyone_at_work(tx: Tx, database: Database) -> bool:
    now, folder = _clock(tx), database.state_dir / FOLDER
    alive = (row for row in tx.execute(select(workers)).all() if not _has_died(row, folder, database.shared))
    return any(not (database.shared and _is_silent(row, now)) for row in alive)


def try_lock(file: Path) -> IO[bytes] | None:
    """An open file that holds the lock, or None if another process has it."""
    stream = file.open("ab")
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        stream.close()
        return None
    return stream


def _has_died(worker: Row[Any], folder: Path, shared: bool) -> bool:
    """Whether its lock proves it."""
    file = folder / worker.id
    return (not shared or (worker.machine == _machine() and file.exists())) and not _is_locked(file)


def _is_silent(worker: Row[Any], now: float) -> bool:
    return bool(now - worker.seen_at > SILENT_SECONDS)


def _is_locked(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


def _clock(tx: Tx) -> float:
    if tx.dialect.name == "sqlite":
        return time.time()
    return float(tx.execute(select(func.extract("epoch", func.clock_timestamp()))).scalar_one())


def _machine() -> str:
    """The same for processes under one kernel, in whichever container."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()


async def listen_in_turn(channel: Channel, reception: Reception, presence: Presence, health: Health) -> None:
    """Listen while this worker has that duty, and stand by while another has."""
    route = channel.route
    presence.wanted |= {route}
    await presence.beat_now()
    while True:
        if not presence.has(route):
            log.info("Standing by: this worker handles jobs, and does not poll %s", route)
            health.excuse(route)
            while not presence.has(route):
                await asyncio.sleep(CHECK_SECONDS)
            log.info("This worker polls %s now", route)
        health.expect(route)
        listener = asyncio.create_task(channel.listen(reception))
        try:
            while presence.has(route):
                if (await asyncio.wait([listener], timeout=CHECK_SECONDS))[0]:
                    return listener.result()
        finally:
            await cancel(listener)
