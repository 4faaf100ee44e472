"""What must hold before a run changes anything: known names, free hosts, unchanged files and an approval."""

import asyncio
from dataclasses import replace
from functools import partial

from bot.approvals import record
from bot.approvals.rights import Rights
from bot.bus import outbox, serving
from bot.domain.host_names import host_ranges
from bot.domain.markdown import fence
from bot.domain.problem import Problem
from bot.domain.waiting import side_by_side
from bot.plans import ledger
from bot.plans.findings import MAX_COMMAND_BYTES, is_too_long
from bot.policy.secrets import fill_secrets
from bot.runs import detached, drift, journal, locks, report, transitions
from bot.runs.actions.action import Action
from bot.runs.actions.reboot import boot_id
from bot.runs.compile import addresses_of
from bot.runs.drift import Drift
from bot.runs.environment import Environment
from bot.runs.executor import Executor
from bot.runs.rollback import scope
from bot.runs.run import Progress, Purpose, Run
from bot.runs.spec import Kind, Spec
from bot.store import snapshots
from bot.store.schema import Tx
from bot.store.tables import RunState

LONGEST_PAUSE_SECONDS = 2
CHANGES_CHARACTERS = 600
REMOTE_FOLDER = "/var/tmp"


async def admit(executor: Executor) -> bool:
    """False if the run has been left with a question."""
    env = executor.env
    await asyncio.to_thread(_check_names, env, executor.run)
    changes = await asyncio.to_thread(_changed_hosts, env, executor.run)
    if changes and executor.run.purpose is Purpose.RUN:
        raise Problem("rollouts.moved", changes=changes[:CHANGES_CHARACTERS])
    if changes not in ("", executor.run.moved):  # an undo has no card to come back, so Continue accepts them
        await executor.write(partial(journal.update, moved=changes))
        raise Problem("rollouts.moved_since", changes=changes[:CHANGES_CHARACTERS])
    unreached = await _reach_hosts(executor, await _take_hosts(executor))
    found = await drift.measure(env, executor.run, {*unreached, *_out_of_reach(env, executor.run)})
    if found.changed:
        await executor.leave(partial(_ask_about, found))
        return False
    await executor.write(partial(_begin, env, found, unreached))
    return True


def valid_approvers(tx: Tx, rights: Rights, spec: Spec) -> list[str]:
    """Those whose approval of the spec is unspent, and who still have the right to give it."""
    plan, second = ledger.idle(tx, spec.slug, spec.text_digest), rights.needed(spec.hosts) > 1
    people = record.approvers(tx, plan, *spec.digests)
    return [person for person in people if rights.still_counts(person, plan.author, second=second)]


def _check_names(env: Environment, run: Run) -> None:
    """A wrong name, or too long a command, in the last step must not be found after the first has run."""
    if not env.rights.people.find(run.person):
        raise Problem("runs.person_removed", person=run.person)
    for task in run.spec.tasks:
        fill_secrets(f"{task.command}\n{task.step.undo}\n{task.step.unless}\n{task.written}", env.config.secrets)
        env.masker.restore(task.command, "")
        if is_too_long(task.command) or is_too_long(task.step.undo):
            raise Problem("drafts.too_long", place=task.step.text[:60], detail=MAX_COMMAND_BYTES // 1000)


def _changed_hosts(env: Environment, run: Run) -> str:
    """The config may have changed since the approval. That matters only where there is still work to do."""
    spec, left = run.spec, [entry.task for entry in run.entries if not entry.settled]
    hosts = sorted({host for task in left for host in task.hosts})
    if run.purpose is Purpose.RUN or not spec.is_rollout:  # an undo does without a host that has gone
        for host in filter(None, hosts):
            env.inventory.get(host)
    now = addresses_of((host for host in hosts if host in env.config.hosts), env.config)
    if run.purpose is Purpose.RUN:
        for name, of_hosts in spec.variables.items():
            now |= {f"{host}.{name}": env.config.hosts[host].vars.get(name, "") for host in of_hosts.keys() & hosts}
        for stage in (each for each in spec.stages if each.target in spec.groups):
            members = env.inventory.members(stage.target)
            due = {task.subject for task in left if task.number in stage.steps and task.kind is not Kind.CHECK}
            now |= {stage.target: host_ranges(members)} if due - set(members) else {}
    covered = spec.covered
    changes = [f"{name}: {covered[name]} → {value}" for name, value in now.items() if covered.get(name, value) != value]
    return "; ".join(sorted(changes))


async def _take_hosts(executor: Executor) -> dict[str, Problem]:
    """Returns those that can't say whether an earlier run's step is still at work."""
    told, pause, unreached = 0, 0.05, dict[str, Problem]()
    while True:
        other, leftovers = await executor.env.database.do(
            lambda tx: (locks.holder(tx, executor.run), locks.leftovers(tx, executor.run))
        )
        if not (other := other or await locks.still_at_work(executor.env.inventory, leftovers, unreached)):
            await executor.write(partial(_take, leftovers))
            if executor.run.holding:
                return unreached
        elif other.id != told:
            await executor.write(partial(_wait_for, other))
            told = other.id
        await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE_SECONDS))


def _take(seen_ended: list[locks.Leftover], tx: Tx, run: Run) -> Run:
    ended = [entry for _, entry in seen_ended]
    free = not locks.holder(tx, run) and all(entry in ended for _, entry in locks.leftovers(tx, run))
    return journal.update(tx, run, holding=free, lease_until=0)


def _wait_for(other: Run, tx: Tx, run: Run) -> Run:
    hosts = report.named(run.hosts & other.hosts, run.texts)
    outbox.status(tx, run.address, run.texts("runs.waiting", slug=run.slug, other=other.slug, hosts=hosts))
    return journal.update(tx, run, holding=False, lease_until=0)


def _ask_about(found: Drift, tx: Tx, run: Run) -> None:
    # "Run anyway" accepts what was shown, and nothing that changes after it.
    run = transitions.pause(tx, replace(run, baseline=transitions.new_baseline(run)), RunState.ASKING)
    snapshots.remember(tx, run.baseline, found.now)
    head = run.texts("runs.drift", slug=run.slug, files=", ".join(found.changed[:10]))
    text, file = report.fitted(head, fence(found.difference, "diff"), f"{run.slug}-drift.md")
    transitions.ask(tx, run, text, ["replan", "anyway", "cancel"], file, difference=found.difference[:20_000])


async def _reach_hosts(executor: Executor, unreached: dict[str, Problem]) -> dict[str, Problem]:
    """Make the run's folders, which shows that each host can be reached before anything is changed on any.

    Returns the hosts of a rollout that can't be, since one of fifty being down need not hold up the waves before its.
    """
    env, run, limit = executor.env, executor.run, executor.env.config.limits.parallel_hosts
    waiting, folders = [entry.task for entry in run.steps if not entry.settled], dict(run.folders)
    with_processes = await asyncio.to_thread(_hosts_with_processes, env, run)

    async def reach(name: str) -> None:
        try:
            host, parent = env.inventory.get(name), REMOTE_FOLDER if name else str(env.config.state_dir)
            if name in with_processes:
                folders[name] = await detached.make_folder(host, parent, folders.get(name, ""))
            else:
                await host.resolve("/")
        except Problem as problem:
            unreached[name] = problem

    sources = {host for task in waiting if task.kind is Kind.COPY for host in task.hosts - {task.host, task.subject}}
    needed = with_processes | sources | {task.host for task in waiting if task.stage}
    await side_by_side(reach, sorted(needed - unreached.keys() - _out_of_reach(env, run)), limit)
    if folders != run.folders:
        await executor.write(partial(journal.update, folders=folders))
    for host in sorted(sources | {task.host for task in waiting if not task.stage or task.for_host is not None}):
        if host in unreached:
            raise unreached[host]
    rebooting = {task.host for task in waiting if task.kind is Kind.REBOOT and not run.spent}
    await side_by_side(boot_id, map(env.inventory.get, sorted(rebooting - unreached.keys())), limit)
    return unreached


def _out_of_reach(env: Environment, run: Run) -> set[str]:
    """Each step on a machine that has no worker left fails by itself, so that a person can skip it and go on."""
    return set() if run.bound_to is None or env.inventory.machine.is_here(run.bound_to) else {""}


def _hosts_with_processes(env: Environment, run: Run) -> set[str]:
    """Where a command or a rollback timer is still to run."""
    waiting = [entry for entry in run.steps if not entry.settled]
    hosts = {entry.task.host for entry in waiting if entry.task.kind in (Kind.COMMAND, Kind.REBOOT)}
    guarded = {entry.task.host for entry in waiting if entry.task.host not in hosts and scope.for_entry(run, entry)}
    return hosts | {name for name in guarded & env.config.hosts.keys() if not env.config.hosts[name].files_only}


def _with_unreached(env: Environment, unreached: dict[str, Problem], tx: Tx, run: Run) -> Run:
    """Such a host fails in its wave even if it is back by then, since its files have not been compared."""
    first = {each.task.subject: each for each in reversed(run.steps) if each.task.stage and not each.settled}
    changed = [each.afresh() for host, each in first.items() if each.unreached and host not in unreached]
    for host, entry in first.items():
        if host in unreached and not entry.in_doubt and (entry.progress is Progress.WAITING or entry.decision):
            changed.append(replace(Action(env, run).troubled(entry.afresh(), unreached[host]), unreached=True))
    if hosts := [each.task.subject for each in changed if each.unreached]:
        outbox.status(tx, run.address, run.texts("rollouts.unreached", hosts=report.named(hosts, run.texts)))
    return journal.record(tx, run, *changed)


def _begin(env: Environment, found: Drift, unreached: dict[str, Problem], tx: Tx, run: Run) -> Run:
    rights = env.rights
    if not run.spent and run.purpose is Purpose.RUN:
        plan, people = ledger.idle(tx, run.slug), valid_approvers(tx, rights, run.spec)
        record.spend(tx, plan, people, rights.needed(run.spec.hosts), run.hosts)
        run = replace(run, revision=plan.revision, approvers=tuple(people), machine=env.inventory.machine.mark)
        if len(set(serving.machines(tx, run.address.route))) > 1 and replace(run, spent=True).bound_to:
            outbox.status(tx, run.address, run.texts("runs.on_machine", machine=run.machine))
    if found.unchecked:
        outbox.status(tx, run.address, run.texts("runs.unchecked", files=", ".join(found.unchecked[:10])))
    return journal.update(tx, _with_unreached(env, unreached, tx, run), spent=True, baseline="")
