"""The two jobs of a run: taking it as far as it can go, and tidying up behind it."""

import asyncio
import contextlib
import logging

from bot.bus.jobs import Job, LostClaim
from bot.domain.problem import Problem
from bot.domain.waiting import side_by_side
from bot.runs import detached, drift, journal, preflight, transitions
from bot.runs.environment import Environment
from bot.runs.executor import Executor
from bot.runs.rollback import scope
from bot.runs.run import UNDER_WAY, Progress, Purpose, Run
from bot.runs.work import Advance, Tidy
from bot.store.database import StoreTrouble
from bot.store.tables import RunState

log = logging.getLogger(__name__)


async def advance(env: Environment, job: Job, work: Advance) -> None:
    executor = Executor(env, job, run := await env.database.do(journal.get, work.run))
    if run.state is RunState.CANCELLED:
        return None
    if job.stopped:
        return await executor.halt(RunState.STOPPED)
    if work.recover or transitions.is_stale(job):
        return await executor.halt(RunState.INTERRUPTED)
    try:
        if await preflight.admit(executor):
            await executor.go()
    except (StoreTrouble, LostClaim):
        raise
    except Problem as problem:
        await executor.halt(RunState.FAILED, problem)
    except Exception:
        log.exception("The run of %s broke off", run.slug)
        await executor.halt(RunState.INTERRUPTED)
    return None


async def tidy(env: Environment, _job: Job, work: Tidy) -> None:
    """Note the files of a run that waits, and remove folders that nothing needs any more."""
    run = await env.database.do(journal.get, work.run)
    if run.purpose is Purpose.RUN and run.spent and run.baseline and run.state not in (RunState.DONE, RunState.WORKING):
        await drift.remember(env, run.baseline, drift.remaining(run))
    if run.state in UNDER_WAY:
        return
    folders = await asyncio.to_thread(_unneeded_folders, run)
    if run.state is RunState.UNDONE:
        folders += (await env.database.do(journal.get, run.parent)).folders.items()

    async def remove(place: tuple[str, str]) -> None:
        with contextlib.suppress(Problem):
            await detached.remove_folder(env.inventory.get(place[0]), place[1])

    await side_by_side(remove, folders, env.config.limits.parallel_hosts)


def _unneeded_folders(run: Run) -> list[tuple[str, str]]:
    """An ended run's folder may still hold a step's outcome, or copies that a later timer would restore."""
    steps = run.steps
    is_over = all(each.settled for each in steps) or any(each.progress is Progress.ROLLED_BACK for each in steps)
    needed = {each.task.host for each in steps if each.in_doubt}
    needed |= {each.task.host for each in steps if not is_over and each.tries and scope.for_entry(run, each)}
    return [(host, folder) for host, folder in run.folders.items() if host not in needed]
