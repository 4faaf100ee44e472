"""In which order a run is taken back, and which reloads a run or an undo has left owing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.spec import Changes, Kind, Task


def undo_order(backwards: Sequence[Task]) -> list[Task]:
    """Strict reverse order, except that a reload waits for the files of the steps just before it on its host.

    Reloads that wait for the same files keep the plan's order, as in `daemon-reload` and then `restart`. A rollout
    keeps its waves. If its reloads wait for another stage's files, they follow that whole stage, in their own waves.
    """
    after = {at: files for places in _by_host(backwards) for at, files in _waiting_for_files(backwards, places).items()}
    ends = {task.stage: at for at, task in enumerate(backwards) if task.stage}
    moved: dict[int, int] = {}  # by stage, the place that those reloads follow
    for at, files in after.items():
        if backwards[at].stage != backwards[files].stage:
            after[at] = ends.get(backwards[files].stage, files)
            moved[backwards[at].stage] = max(moved.get(backwards[at].stage, 0), after[at])

    def place(at: int) -> tuple[int, int, int, int]:
        task = backwards[at]
        if at not in after:
            return at, 0, 0, 0
        if task.stage and task.stage != backwards[after[at]].stage:
            return moved[task.stage], 1 + task.stage, -task.wave, -at
        return after[at], 1, 0, -at

    ordered = sorted(range(len(backwards)), key=place)
    waves = groupby(ordered, lambda at: backwards[at].wave if backwards[at].stage else -1 - at)
    return [replace(backwards[at], wave=wave) for wave, (_, places) in enumerate(waves) for at in places]


def with_waits(ordered: Sequence[Task], run: Run) -> list[Task]:
    """A rollout's undo waits where the rollout did, so that no host returns to its pool before it answers.

    A wait follows whatever does the same as the step before it, or else that step's undo. One that has a parameter or
    an output is about the new state, and is left out.
    """
    tasks: list[Task] = []
    waits = _waits_by_host(run)
    for (_, host), of_host in groupby(ordered, lambda task: (task.wave, task.subject)):
        lane = list(of_host)
        for before, wait in reversed(waits.get((lane[0].stage, host), [])):
            same = [at for at, task in enumerate(lane) if task.command and task.command == before.command]
            own = [at for at, task in enumerate(lane) if task.number == before.number and not task.is_manual]
            if places := same or (own if before.for_host is None else []):
                lane.insert(places[-1] + 1, replace(wait, wave=lane[0].wave))
        tasks += lane
    return tasks


def early_reloads(tasks: Sequence[Task]) -> list[Task]:
    """An undo's reloads after which a file of their host came back."""
    early = []
    for places in _by_host(tasks):
        switches = _switches(tasks, places)
        for index, at in enumerate(places):
            later = [tasks[each].changes for each in places[index + 1 :] if each not in switches]
            if tasks[at].changes is Changes.RELOAD and Changes.FILES in later and Changes.RELOAD not in later:
                early.append(tasks[at])
    return early


def owed_reloads(run: Run) -> list[Task]:
    """The reloads that have not happened although a file before them, on their host, has changed."""
    changed: set[str] = set()
    owed: dict[str, Task] = {}
    for entry in run.steps:
        task = entry.task
        if _reloads(entry, run) and entry.progress is Progress.DONE:
            changed.discard(task.host)
            owed.pop(task.host, None)
        elif _reloads(entry, run) and task.host in changed and entry.progress is not Progress.UNCHANGED:
            owed.setdefault(task.host, task)
        elif Changes.FILES in (task.changes, task.undo_changes) and entry.progress is Progress.DONE:
            changed.add(task.host)
    return list(owed.values())


def _reloads(entry: Entry, run: Run) -> bool:
    return entry.task.reloads if run.purpose is Purpose.RUN else entry.task.changes is Changes.RELOAD


def _waits_by_host(run: Run) -> dict[tuple[int, str], list[tuple[Task, Task]]]:
    """By stage and host, each wait that an undo can repeat, after the step that it follows."""
    waits: dict[tuple[int, str], list[tuple[Task, Task]]] = {}
    for (stage, host), tasks in groupby(run.spec.steps, lambda task: (task.stage, task.subject)):
        before = None
        for task in tasks if stage else ():
            if task.kind is not Kind.WAIT:
                before = task
            elif (
                before and not task.step.no_undo and all(key.startswith("host:") for key in task.values | task.outputs)
            ):
                waits.setdefault((stage, host), []).append((before, task))
    return waits


def _by_host(tasks: Sequence[Task]) -> list[list[int]]:
    """The places of each host's tasks. What runs elsewhere on a host's behalf counts as its own."""
    places: dict[str, list[int]] = {}
    for at, task in enumerate(tasks):
        if not task.is_manual and task.kind is not Kind.WAIT:
            places.setdefault(task.subject, []).append(at)
    return list(places.values())


def _waiting_for_files(tasks: Sequence[Task], places: list[int]) -> dict[int, int]:
    """For each of one host's reloads that has to wait, the place of the last file that it waits for."""
    after, switches = {}, _switches(tasks, places)
    for index, at in enumerate(places):
        for later in places[index + 1 :] if tasks[at].changes is Changes.RELOAD else ():
            if tasks[later].host != tasks[at].host:
                break
            if tasks[later].changes is Changes.FILES and (at not in after or later not in switches):
                after[at] = later
            elif tasks[later].changes is not Changes.RELOAD or at in after:
                break
    return after


def _switches(tasks: Sequence[Task], places: list[int]) -> set[int]:
    """The places of those whose file the plan changes again after its last reload, as it does with a health flag."""
    last = max((tasks[at].number for at in places if tasks[at].changes is Changes.RELOAD), default=0)
    again = {_file_of(tasks[at]) for at in places if tasks[at].number > last}
    return {at for at in places if tasks[at].number < last and _file_of(tasks[at]) in again}


def _file_of(task: Task) -> tuple[str, str]:
    return task.host, task.path or "".join(task.command.split()[-1:])
