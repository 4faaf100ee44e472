"""Work that changed the bot's own machine goes on there. Elsewhere, that machine is a host that can't be reached."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from bot.bus import jobs, serving
from bot.bus.jobs import Job
from bot.domain.turn import Turn
from bot.domain.work import Work
from bot.hosts.machine import meaning
from bot.runs import journal
from bot.runs.environment import Environment
from bot.runs.work import Advance, Tidy, UndoEdits, Verify
from bot.store import conversations, snapshots
from bot.store.schema import Tx

Handler = Callable[[Job, Any], Awaitable[None]]

PASSING_SECONDS = 0.3


def on_its_machine(env: Environment, handler: Handler) -> Handler:
    """The job is put back for as long as that machine has a live worker to take it."""
    here = env.inventory.machine

    async def handle(job: Job, work: Work) -> None:
        unbound = not here.name or (isinstance(work, Turn) and not work.in_step)
        if unbound or (mark := await env.database.read(_mark_of, env, job, work)) is None or here.is_here(mark):
            return await handler(job, work)
        if await env.database.do(_pass_on, job, work, here.named(mark)):
            return await asyncio.sleep(PASSING_SECONDS)  # or this worker would be the first to take it again
        with meaning(mark):
            return await handler(job, work)

    return handle


def _mark_of(tx: Tx, env: Environment, job: Job, work: Work) -> str | None:
    """None if any machine will do."""
    if isinstance(work, UndoEdits):
        files = snapshots.of(tx, work.scope) or snapshots.of(tx, work.scope, snapshots.Standing.REVERSAL)
        marks = [file.machine for file in files if not file.host]
        return None if any(map(env.inventory.machine.is_here, marks)) else next(reversed(marks), None)
    if isinstance(work, Advance | Tidy | Verify):
        return journal.get(tx, work.run).bound_to
    step = conversations.get(tx, job.address).open_step
    return journal.get(tx, step.run).bound_to if step else None


def _pass_on(tx: Tx, job: Job, work: Work, machine: str) -> bool:
    if machine not in serving.machines(tx, job.address.route):
        return False
    if job.attempts > 1 and isinstance(work, Advance):  # the count starts again, and the crash must not be forgotten
        work = replace(work, recover=True)
    if job.attempts > 1 and isinstance(work, Verify):
        return False
    jobs.become(tx, job, work, due=time.time() + random.uniform(0, PASSING_SECONDS))
    return True
