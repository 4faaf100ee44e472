"""What a run, an undo or a redo has to do, in order."""

from collections.abc import Collection
from dataclasses import replace

from bot.config.schema import Limits
from bot.plans.format.plan import Command, Plan, Step
from bot.runs.rollback.scope import only_reloads, reloads
from bot.store.runs import Entry, Progress, Run, Task


def scope(run: int, number: int) -> str:
    """Where a step's snapshots are kept."""
    return f"run:{run}:{number}"


def of_plan(plan: Plan, limits: Limits) -> tuple[Entry, ...]:
    entries = []
    for number, step in enumerate(plan.steps, 1):
        command = step.action.command if isinstance(step.action, Command) else ""
        task = Task.COMMAND if command else Task.FILE if step.action else Task.OPEN
        entries.append(Entry(0, task, number, step.text, step.host, command, step.timeout or limits.step_seconds))
    return _numbered([*entries, *of_checks(plan, limits)])


def of_checks(plan: Plan, limits: Limits) -> tuple[Entry, ...]:
    entries = []
    for number, check in enumerate(plan.checks, 1):
        entry = Entry(0, Task.CHECK, number, check.text, check.host, check.command, limits.command_seconds)
        entries.append(entry if check.command else replace(entry, progress=Progress.MANUAL))
    return _numbered(entries)


def of_undo(run: Run, plan: Plan, undone: Collection[int]) -> tuple[Entry, ...]:
    """In reverse, except that reloads come last: a service must read its files after they are back.

    The steps in `undone` have had their undo commands run, and a redo did not run those steps again.
    """
    backwards: list[Entry] = []
    last: list[Entry] = []
    for done in reversed(_tried(run)):
        step, entry = plan.steps[done.number - 1], _fresh(done)
        if done.task is not Task.COMMAND:
            backwards.append(replace(entry, task=Task.RESTORE))
        if done.number in undone and not (_is_redone(step) or only_reloads(step.undo)):
            backwards.append(replace(entry, progress=Progress.SKIPPED))
        elif step.undo and reloads(step):
            last.insert(0, replace(entry, command=step.undo))
        elif step.undo:
            backwards.append(replace(entry, command=step.undo))
        elif done.task is Task.COMMAND:
            backwards.append(replace(entry, progress=Progress.MANUAL))
    return _numbered(backwards + last)


def of_redo(run: Run, plan: Plan) -> tuple[Entry, ...]:
    """Files come back and services reload. Any other command has had its one approved run."""
    entries = []
    for done in _tried(run):
        step, entry = plan.steps[done.number - 1], _fresh(done)
        if done.task is not Task.COMMAND:
            entries.append(replace(entry, task=Task.RESTORE))
        elif _is_redone(step):
            entries.append(replace(entry, command=step.undo))
        elif step.undo:
            entries.append(replace(entry, progress=Progress.MANUAL))
    return _numbered(entries)


def _is_redone(step: Step) -> bool:
    """Whether the step's undo command also serves to go forward again."""
    if not isinstance(step.action, Command):
        return False
    return step.undo.strip() == step.action.command.strip() or all(map(only_reloads, (step.undo, step.action.command)))


def _tried(run: Run) -> list[Entry]:
    return [entry for entry in run.steps if entry.tries and entry.progress is not Progress.ROLLED_BACK]


def _fresh(entry: Entry) -> Entry:
    return Entry(0, Task.COMMAND, entry.number, entry.text, entry.host, seconds=entry.seconds)


def _numbered(entries: list[Entry]) -> tuple[Entry, ...]:
    return tuple(replace(entry, position=position) for position, entry in enumerate(entries))
