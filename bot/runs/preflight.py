"""What must hold before a run changes anything: known names, free hosts, unchanged files and an approval."""

import asyncio
from dataclasses import replace
from functools import partial

from bot.bus import outbox
from bot.config.schema import Config
from bot.domain.markdown import fence
from bot.domain.problem import Problem
from bot.plans import ledger
from bot.plans.format.plan import Edit, Plan, Write
from bot.policy.secrets import fill_secrets
from bot.runs import detached, drift, locks, report, transitions
from bot.runs.drift import Drift
from bot.runs.executor import Course
from bot.runs.rollback import scope
from bot.store import runs, snapshots
from bot.store.runs import Progress, Purpose, Run, Stage, Task
from bot.store.schema import Tx

LONGEST_PAUSE_SECONDS = 2
REMOTE_FOLDER = "/var/tmp"


async def admit(course: Course) -> bool:
    """False if the run has been left with a question."""
    _check_names(course)
    await _take_hosts(course)
    if course.run.baseline and course.run.purpose is Purpose.RUN:
        places, steps = remaining_files(course.plan, course.run), course.steps
        found = await drift.measure(course.database, steps.snapshots, course.run.baseline, places, steps.masker.mask)
        if found.changed:
            await course.leave(partial(_ask_about, found))
            return False
    else:
        found = None
    await _make_folders(course)
    await course.write(partial(_begin, course.steps.config, found), unless_stopped=True)
    return True


def approvals_needed(config: Config, run: Run) -> int:
    return config.approvals_needed(each.host for each in run.entries)


def remaining_files(plan: Plan, run: Run) -> list[drift.Place]:
    return drift.watched(plan, (entry.number for entry in run.steps if entry.settled))


def needs_folder(plan: Plan, run: Run, host: str) -> bool:
    """Whether an ended run's folder still holds a step's outcome, or copies that a later timer would restore."""
    if any(entry.in_doubt and entry.host == host for entry in run.entries):
        return True
    if run.purpose is not Purpose.RUN or not run.current or any(e.progress is Progress.ROLLED_BACK for e in run.steps):
        return False
    return any(scope.for_step(plan, entry.number, set()) for entry in run.steps if entry.host == host and entry.tries)


def _check_names(course: Course) -> None:
    """A wrong name in the last step must not be found after the first has run."""
    config, plan = course.steps.config, course.plan
    for entry in course.run.entries:
        course.steps.inventory.get(entry.host)
        fill_secrets(entry.command, config.secrets)
        course.steps.masker.restore(entry.command, "")
    for step in plan.steps if course.run.purpose is Purpose.RUN else ():
        action = step.action
        written = action.content if isinstance(action, Write) else action.new if isinstance(action, Edit) else ""
        fill_secrets(f"{step.undo}\n{written}", config.secrets)


async def _take_hosts(course: Course) -> None:
    told, pause = 0, 0.05
    while True:
        other, leftovers = await course.database.do(
            lambda tx: (locks.holder(tx, course.run), locks.leftovers(tx, course.run))
        )
        if not (other := other or await locks.still_at_work(course.steps.inventory, leftovers)):
            await course.write(partial(_take, leftovers), unless_stopped=True)
            if course.run.holding:
                return
        elif other.id != told:
            await course.write(partial(_wait_for, other), unless_stopped=True)
            told = other.id
        await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE_SECONDS))


def _take(seen_ended: list[locks.Leftover], tx: Tx, run: Run) -> Run:
    ended = [entry for _, entry in seen_ended]
    free = not locks.holder(tx, run) and all(entry in ended for _, entry in locks.leftovers(tx, run))
    return runs.update(tx, run, holding=free, lease_until=0)


def _wait_for(other: Run, tx: Tx, run: Run) -> Run:
    texts = report.texts_of(run)
    hosts = ", ".join(host or texts.plain("runs.this_machine") for host in run.hosts if host in other.hosts)
    outbox.status(tx, run.address, texts("runs.waiting", slug=run.slug, other=other.slug, hosts=hosts))
    return runs.update(tx, run, holding=False, lease_until=0)


def _ask_about(found: Drift, tx: Tx, run: Run) -> None:
    # "Run anyway" accepts what was shown, and nothing that changes after it.
    run = replace(run, baseline=transitions.new_baseline(run))
    snapshots.remember(tx, run.baseline, found.now)
    runs.update(tx, transitions.pause(tx, run, Stage.ASKING), decision=run.decision)
    head = report.texts_of(run)("runs.drift", slug=run.slug, files=", ".join(found.changed[:10]))
    text, file = report.fitted(head, fence(found.difference, "diff"), f"{run.slug}-drift.md")
    transitions.ask(tx, run, text, ["replan", "anyway", "cancel"], file, difference=found.difference[:20_000])


async def _make_folders(course: Course) -> None:
    """This also shows that each host can be reached, before anything is changed on any."""
    run, config = course.run, course.steps.config
    waiting = [entry for entry in run.steps if not entry.settled]
    hosts = {entry.host for entry in waiting if entry.task is Task.COMMAND}
    if run.purpose is Purpose.RUN:
        files = (entry for entry in waiting if entry.task is Task.FILE and entry.host not in hosts)
        hosts |= {entry.host for entry in files if scope.for_step(course.plan, entry.number, set())}
    for name in sorted(hosts):
        if name and config.hosts[name].files_only and not any(each.command for each in waiting if each.host == name):
            continue
        host, parent = course.steps.inventory.get(name), REMOTE_FOLDER if name else str(config.state_dir)
        folder = await detached.make_folder(host, parent, course.run.folders.get(name, ""))
        if folder != course.run.folders.get(name):
            folders = {**course.run.folders, name: folder}
            await course.write(partial(runs.update, folders=folders))


def _begin(config: Config, found: Drift | None, tx: Tx, run: Run) -> Run:
    if not run.spent and run.purpose is Purpose.RUN:
        permit = ledger.spend(tx, run.slug, run.digest, needed=approvals_needed(config, run))
        if permit.text != run.text:
            raise Problem("plans.changed", slug=run.slug)
        run = replace(run, revision=permit.revision, approvers=permit.approvers)
    if found and found.unchecked:
        outbox.status(tx, run.address, report.texts_of(run)("runs.unchecked", files=", ".join(found.unchecked[:10])))
    return runs.update(tx, run, spent=True, baseline="")
