"""Which workers are alive, so that a dead one's jobs and duties move on.

A worker holds a file lock, which the kernel drops the moment that it dies. Other machines can't see that, so on
Postgres it is also dead once procrastinate has struck it off for its silence.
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

from sqlalchemy import BigInteger, Row, func, literal, select, text

from bot.bus.channel import Channel, Reception
from bot.domain.waiting import cancel
from bot.store import locks
from bot.store.changes import OutsideChanges
from bot.store.database import Database, StoreTrouble
from bot.store.schema import Tx
from bot.store.tables import duties, jobs, workers
from bot.telemetry.health import Health

log = logging.getLogger(__name__)

FOLDER = "workers"
HEARTBEAT_SECONDS = 1.0
SILENT_SECONDS = 10.0
CHECK_SECONDS = 0.25

_PRESENT = select(workers.c.id)
# A job that a frozen worker's transaction has locked is left for a later beat.
_ORPHANS = select(jobs.c.id).where(jobs.c.worker > "", jobs.c.worker.not_in(_PRESENT)).with_for_update(skip_locked=True)
_TAKE_DUTY = text("INSERT INTO duties (name, worker) VALUES (:name, :worker) ON CONFLICT DO NOTHING")


class Presence:
    def __init__(self, database: Database) -> None:
        self.id = secrets.token_hex(8)
        self.heartbeat: int | None = None  # its id in procrastinate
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
        self._known = self._alone = False
        self._changes = OutsideChanges(database)
        self._last_beat = self._next_beat = float("-inf")

    def has(self, duty: str) -> bool:
        """A worker that is cut off from Postgres gives its duties up, since another will take them."""
        return duty in self._duties and not (self._shared and time.monotonic() - self._last_beat > SILENT_SECONDS)

    def hurry(self) -> None:
        """Don't skip the next beat."""
        self._next_beat, self._alone = float("-inf"), False

    async def beat_if_due(self) -> None:
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + HEARTBEAT_SECONDS
            if self._changes.possible() or not self._alone or self.wanted != self._duties:
                await self._database.do(self.beat)

    async def beat_now(self) -> None:
        try:
            await self._database.do(self.beat)
        except StoreTrouble:  # the worker reports it, and tries again
            self.hurry()

    def beat(self, tx: Tx) -> None:
        """Make sure that we are counted, and free the jobs and duties of workers that are dead."""
        locks.name(tx, f"worker:{self.id}")
        alive, dead = _roll_call(tx, self._folder)
        for worker in dead:
            self._remove(tx, worker)
        _free_jobs(tx)
        if ours := next((worker for worker in alive if worker.id == self.id), None):
            self.heartbeat = ours.heartbeat
        else:
            self.evicted = self.evicted or self._known
            self.heartbeat = tx.scalar(select(func.procrastinate_register_worker_v1())) if self._shared else None
            row = {"id": self.id, "heartbeat": self.heartbeat, "machine": _machine(), "standing": self.standing}
            tx.execute(workers.insert(), row)
        self._share_duties(tx)
        self._known, self._alone, self._last_beat = True, alive == [ours], time.monotonic()

    def leave(self, tx: Tx) -> None:
        for worker in tx.execute(select(workers).filter_by(id=self.id)).all():
            self._remove(tx, worker)
        _free_jobs(tx)
        with contextlib.suppress(OSError):
            (self._folder / self.id).unlink()

    def close(self) -> None:
        if self._lock:
            self._lock.close()

    def _share_duties(self, tx: Tx) -> None:
        if not (self.wanted or self._duties):
            return
        holders = {row.name: row.worker for row in tx.execute(select(duties).where(duties.c.worker.in_(_PRESENT)))}
        for duty in self.wanted - holders.keys():
            tx.execute(duties.delete().filter_by(name=duty).where(duties.c.worker.not_in(_PRESENT)))
            if tx.execute(_TAKE_DUTY, {"name": duty, "worker": self.id}).rowcount:
                holders[duty] = self.id
        for duty in self._duties - self.wanted:
            tx.execute(duties.delete().filter_by(name=duty, worker=self.id))
        self._duties = frozenset(duty for duty in self.wanted if holders.get(duty) == self.id)

    def _remove(self, tx: Tx, worker: Row[Any]) -> None:
        tx.execute(workers.delete().filter_by(id=worker.id, heartbeat=worker.heartbeat))  # unless it is back since
        if self._shared:
            tx.execute(select(func.procrastinate_unregister_worker_v1(literal(worker.heartbeat, BigInteger))))
        if not _is_locked(self._folder / worker.id):
            with contextlib.suppress(OSError):
                (self._folder / worker.id).unlink()


def anyone_at_work(tx: Tx, database: Database) -> bool:
    if database.shared:  # with no worker left, nobody else would
        tx.execute(select(func.procrastinate_prune_stalled_workers_v1(SILENT_SECONDS)))
    alive, _ = _roll_call(tx, database.state_dir / FOLDER)
    return bool(alive)


def try_lock(file: Path) -> IO[bytes] | None:
    """An open file that holds the lock, or None if another process has it."""
    stream = file.open("ab")
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        stream.close()
        return None
    return stream


def _roll_call(tx: Tx, folder: Path) -> tuple[list[Row[Any]], list[Row[Any]]]:
    """The living and the dead."""
    shared = tx.dialect.name == "postgresql"
    beating = text("coalesce(heartbeat IN (SELECT id FROM procrastinate_workers), FALSE)" if shared else "1")
    everyone: list[Row[Any]] = list(tx.execute(select(workers, beating)))
    alive = [worker for worker in everyone if worker[-1] and not _has_died(worker, folder, shared)]
    return alive, [worker for worker in everyone if worker not in alive]


def _free_jobs(tx: Tx) -> None:
    if orphans := tx.scalars(_ORPHANS).all():
        tx.execute(jobs.update().where(jobs.c.id.in_(orphans)).values(worker=None))


def _has_died(worker: Row[Any], folder: Path, shared: bool) -> bool:
    """Whether its lock proves it."""
    file = folder / worker.id
    return (not shared or (worker.machine == _machine() and file.exists())) and not _is_locked(file)


def _is_locked(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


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
