"""One run at a time on a host.

A run has its hosts while a live worker is on it, and for as long as a step or a rollback timer of its is at work there.
It takes all of them at once or none, so two runs never wait for each other.
"""

import time

from sqlalchemy import select

from bot.domain.problem import Problem
from bot.hosts.inventory.inventory import Inventory
from bot.runs import detached, journal, transitions
from bot.runs.rollback import timer
from bot.runs.run import Entry, Progress, Run
from bot.runs.work import Advance
from bot.store import locks
from bot.store.schema import Tx
from bot.store.tables import jobs

Leftover = tuple[Run, Entry]


def holder(tx: Tx, run: Run) -> Run | None:
    """The answer holds until the transaction ends."""
    locks.hosts(tx, run.hosts)
    rivals = (other for other in journal.holders(tx) if other.id != run.id and other.hosts & run.hosts)
    others = (other for rival in rivals if (other := journal.get(tx, rival.id)).holding)
    return next((other for other in others if other.lease_until > time.time() or is_attended(tx, other)), None)


def is_attended(tx: Tx, run: Run) -> bool:
    """Whether a worker is on it. A dead worker's claims are cleared within seconds."""
    locks.conversation(tx, run.address.key)  # its worker locks the job's row before the plan: this avoids a deadlock
    its_job = select(jobs.c.worker).filter_by(
        conversation=run.address.key, lane=transitions.lane(run), kind=Advance.KIND
    )
    return tx.scalar(its_job.with_for_update()) is not None


def leftovers(tx: Tx, run: Run) -> list[Leftover]:
    """Other runs' steps on these hosts that nobody has seen end."""
    now = time.time()
    others = (other for other in journal.busy(tx, now) if other.id != run.id)
    return [
        (other, entry)
        for other in others
        for entry in other.entries
        if entry.in_doubt and entry.busy_until > now and entry.task.host in run.hosts
    ]


async def still_at_work(inventory: Inventory, found: list[Leftover], unreached: dict[str, Problem]) -> Run | None:
    """A host that can't say is added to `unreached`, and must then be left alone."""
    for other, entry in (each for each in found if each[1].task.host not in unreached):
        if not (entry.task.host or inventory.machine.is_here(other.machine)):
            continue
        try:
            host = inventory.get(entry.task.host)
            if entry.folder and (await detached.look(host, entry.folder)).progress is Progress.RUNNING:
                return other
            if entry.timer and await timer.is_ticking(host, entry.timer):
                return other
        except Problem as problem:
            unreached[entry.task.host] = problem
    return None
