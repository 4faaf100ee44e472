"""What must hold before a run changes anything: known names, free hosts, unchanged files and an approval."""

import asyncio
from dataclasses import replace
from functools import partial

from bot.approvals import record
from bot.approvals.rights import Rights
from bot.bus import outbox
from bot.domain.markdown import fence
from bot.domain.problem import Problem
from bot.plans import ledger
from bot.plans.findings import MAX_COMMAND_BYTES, is_too_long
from bot.policy.secrets import fill_secrets
from bot.runs import detached, drift, journal, locks, report, transitions
from bot.runs.drift import Drift
from bot.runs.environment import Environment
from bot.runs.executor import Executor
from bot.runs.rollback import scope
from bot.runs.run import Purpose, Run
from bot.runs.spec import Kind, Spec
from bot.store import snapshots
from bot.store.schema import Tx
from bot.store.tables import RunState

LONGEST_PAUSE_SECONDS = 2
REMOTE_FOLDER = "/var/tmp"


async def admit(executor: Executor) -> bool:
    """False if the run has been left with a question."""
    env = executor.env
    await asyncio.to_thread(_check_names, env, executor.run)
    await _take_hosts(executor)
    found = await drift.measure(env, executor.run)
    if found.changed:
        await executor.leave(partial(_ask_about, found))
        return False
    await _make_folders(executor)
    await executor.write(partial(_begin, env.rights, found))
    return True


def valid_approvers(tx: Tx, rights: Rights, spec: Spec) -> list[str]:
    """Those whose approval of the spec is unspent, and who still have the right to give it."""
    plan, second = ledger.idle(tx, spec.slug, spec.text_digest), rights.needed(spec.hosts) > 1
    people = record.approvers(tx, plan, spec.digest)
    return [person for person in people if rights.still_counts(person, plan.author, second=second)]


def _check_names(env: Environment, run: Run) -> None:
    """A wrong name, or too long a command, in the last step must not be found after the first has run."""
    if not env.rights.people.find(run.person):
        raise Problem("runs.person_removed", person=run.person)
    for task in run.spec.tasks:
        env.inventory.get(task.host)
        fill_secrets(f"{task.command}\n{task.step.undo}\n{task.written}", env.config.secrets)
        env.masker.restore(task.command, "")
        if is_too_long(task.command) or is_too_long(task.step.undo):
            raise Problem("drafts.too_long", place=task.step.text[:60], detail=MAX_COMMAND_BYTES // 1000)


async def _take_hosts(executor: Executor) -> None:
    told, pause = 0, 0.05
    while True:
        other, leftovers = await executor.env.database.do(
            lambda tx: (locks.holder(tx, executor.run), locks.leftovers(tx, executor.run))
        )
        if not (other := other or await locks.still_at_work(executor.env.inventory, leftovers)):
            await executor.write(partial(_take, leftovers))
            if executor.run.holding:
                return
        elif other.id != told:
            await executor.write(partial(_wait_for, other))
            told = other.id
        await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE_SECONDS))


def _take(seen_ended: list[locks.Leftover], tx: Tx, run: Run) -> Run:
    ended = [entry for _, entry in seen_ended]
    free = not locks.holder(tx, run) and all(entry in ended for _, entry in locks.leftovers(tx, run))
    return journal.update(tx, run, holding=free, lease_until=0)


def _wait_for(other: Run, tx: Tx, run: Run) -> Run:
    hosts = ", ".join(host or run.texts.plain("runs.this_machine") for host in sorted(run.hosts & other.hosts))
    outbox.status(tx, run.address, run.texts("runs.waiting", slug=run.slug, other=other.slug, hosts=hosts))
    return journal.update(tx, run, holding=False, lease_until=0)


def _ask_about(found: Drift, tx: Tx, run: Run) -> None:
    # "Run anyway" accepts what was shown, and nothing that changes after it.
    run = transitions.pause(tx, replace(run, baseline=transitions.new_baseline(run)), RunState.ASKING)
    snapshots.remember(tx, run.baseline, found.now)
    head = run.texts("runs.drift", slug=run.slug, files=", ".join(found.changed[:10]))
    text, file = report.fitted(head, fence(found.difference, "diff"), f"{run.slug}-drift.md")
    transitions.ask(tx, run, text, ["replan", "anyway", "cancel"], file, difference=found.difference[:20_000])


async def _make_folders(executor: Executor) -> None:
    """This also shows that each host can be reached, before anything is changed on any."""
    env = executor.env
    for name in await asyncio.to_thread(_hosts_with_processes, env, executor.run):
        known, parent = executor.run.folders.get(name, ""), REMOTE_FOLDER if name else str(env.config.state_dir)
        if (folder := await detached.make_folder(env.inventory.get(name), parent, known)) != known:
            await executor.write(partial(journal.update, folders={**executor.run.folders, name: folder}))


def _hosts_with_processes(env: Environment, run: Run) -> list[str]:
    """Where a command or a rollback timer is still to run."""
    waiting = [entry for entry in run.steps if not entry.settled]
    hosts = {entry.task.host for entry in waiting if entry.task.kind is Kind.COMMAND}
    guarded = {entry.task.host for entry in waiting if entry.task.host not in hosts and scope.for_entry(run, entry)}
    return sorted(hosts | {name for name in guarded if not env.config.hosts[name].files_only})


def _begin(rights: Rights, found: Drift, tx: Tx, run: Run) -> Run:
    if not run.spent and run.purpose is Purpose.RUN:
        plan, people = ledger.idle(tx, run.slug), valid_approvers(tx, rights, run.spec)
        record.spend(tx, plan, people, rights.needed(run.spec.hosts), run.hosts)
        run = replace(run, revision=plan.revision, approvers=tuple(people))
    if found.unchecked:
        outbox.status(tx, run.address, run.texts("runs.unchecked", files=", ".join(found.unchecked[:10])))
    return journal.update(tx, run, spent=True, baseline="")
