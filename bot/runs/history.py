"""What a plan's runs add up to: what is still in place, and what would take it back. Histories are newest first."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from bot.plans.format.plan import State
from bot.runs.actions.kinds import ACTIONS
from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.spec import Changes, Kind, Task
from bot.runs.undo_order import undo_order, with_waits
from bot.store.tables import RunState


def forward(history: Sequence[Run]) -> list[Run]:
    return [run for run in history if run.purpose is Purpose.RUN and run.spent]


def to_undo(history: Sequence[Run]) -> Run | None:
    """The last run that changed something. A repeat that found everything in place is passed over."""
    changed = [run for run in forward(history) if _tried(run)]
    repeats = takewhile(lambda run: run.spec.digest in changed[0].spec.digests, changed)
    return next(filter(_is_revertible, repeats), changed[0] if changed else None)


def last_reversal(history: Sequence[Run], run: Run) -> Run | None:
    return next((other for other in history if other.parent == run.id), None)


def is_undone(history: Sequence[Run], run: Run) -> bool:
    last = last_reversal(history, run)
    return last is not None and last.state is RunState.UNDONE


def in_place(history: Sequence[Run]) -> list[Run]:
    """The runs that an undo could still take something back from."""
    return [run for run in forward(history) if _is_revertible(run) and not is_undone(history, run)]


def state_after(history: Sequence[Run], reversal: Run) -> State | None:
    """The plan's state once this undo or redo has ended. None if it has changed nothing."""
    if not any(entry.tries and entry.progress is not Progress.KEPT for entry in reversal.entries):
        return None
    if reversal.purpose is Purpose.REDO:
        whole = all(entry.progress in (Progress.DONE, Progress.UNCHANGED) for entry in reversal.entries)
        return State(forward(history)[0].state) if whole else State.PARTLY_UNDONE
    lasts = filter(None, (last_reversal(history, run) for run in forward(history)))
    passed_over = any(entry.progress in (Progress.KEPT, Progress.SKIPPED) for run in lasts for entry in run.entries)
    whole = reversal.state is RunState.UNDONE and not passed_over and not in_place(history)
    return State.UNDONE if whole else State.PARTLY_UNDONE


def undo_tasks(history: Sequence[Run], run: Run) -> list[Task]:
    """After a redo, the undo commands that have run once are left out: their steps were not repeated."""
    entries = (entry for other in history if other.parent == run.id for entry in other.entries)
    done = {each.task.source for each in entries if each.task.kind is Kind.COMMAND and each.progress is Progress.DONE}
    tasks = _reversals(reversed(_tried(run)))
    left = [task for task in tasks if task.source not in done or _goes_both_ways(task)]
    backwards = left if len(left) == len(tasks) else list(map(_asking_before_a_reload, left))
    return with_waits(undo_order(backwards, run.spec.tasks), run)


def redo_tasks(run: Run) -> list[Task]:
    """Files come back and services reload. Any other command has had its one approved run."""
    tasks = [task for task in _reversals(_tried(run)) if not task.is_manual]
    if not all(map(_goes_both_ways, tasks)):
        return [_asking_before_a_reload(task) if _goes_both_ways(task) else _left_to_a_person(task) for task in tasks]
    return sorted([*tasks, *_waits_and_gates(run, tasks)], key=lambda task: task.source)


def _waits_and_gates(run: Run, tasks: list[Task]) -> Iterable[Task]:
    """Those of a rollout that only read, on the hosts that these tasks change."""
    changed = {(task.stage, task.subject) for task in tasks if task.stage}
    for entry in (each for each in run.entries if each.task.kind in (Kind.WAIT, Kind.CHECK)):
        task = run.with_outputs(entry).task
        if (task.stage, task.subject) in changed and task.command and not task.may_write:
            yield replace(task, source=entry.position)


def _tried(run: Run) -> list[Entry]:
    return [run.with_outputs(each) for each in run.steps if each.tries and each.progress is not Progress.ROLLED_BACK]


def _reversals(entries: Iterable[Entry]) -> list[Task]:
    return [task for entry in entries for task in ACTIONS[entry.task.kind].undo(entry)]


def _is_revertible(run: Run) -> bool:
    tasks = _reversals(_tried(run))
    return any(not task.is_manual and task.changes in (Changes.FILES, Changes.ANYTHING) for task in tasks)


def _goes_both_ways(task: Task) -> bool:
    return task.kind is Kind.RESTORE or task.changes is Changes.RELOAD


def _asking_before_a_reload(task: Task) -> Task:
    """For when other commands are left out. One of them may be what takes the host out of service first."""
    return replace(task, confirm=task.confirm or task.changes is Changes.RELOAD)


def _left_to_a_person(task: Task) -> Task:
    return replace(task, step=replace(task.step, action=None))
