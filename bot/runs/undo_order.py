"""In which order a run is taken back, and which reloads a run or an undo has left owing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.spec import Changes, Kind, Task


def undo_order(backwards: Sequence[Task], steps: Sequence[Task] = ()) -> list[Task]:
    """Strict reverse order, except that a reload waits for the files of the steps just before it on its host.

    Reloads that wait for the same files keep the plan's order, as in `daemon-reload` and then `restart`. A rollout
    keeps its waves. If its reloads wait for another stage's files, they follow that whole stage, in their own waves.
    `steps` are the run's tasks. Those that take a host out of service only for a reload, and back, wait with it.
    """
    turns = dict(_drained_reloads(steps, {task.source for task in backwards}))
    seen = [_as_own_reload(task) if task.source in turns else task for task in backwards]
    after = {at: files for places in _by_subject(seen) for at, files in _waiting_for_files(seen, places).items()}
    ends = {task.stage: at for at, task in enumerate(backwards) if task.stage}
    moved: dict[int, int] = {}  # by stage, the place that those reloads follow
    for at, files in after.items():
        if backwards[at].stage != backwards[files].stage:
            after[at] = ends.get(backwards[files].stage, files)
            moved[backwards[at].stage] = max(moved.get(backwards[at].stage, 0), after[at])

    def place(at: int) -> tuple[int, ...]:
        task = backwards[at]
        turn = turns.get(task.source, task.source), -at
        if at not in after:
            return at, 0
        if task.stage and task.stage != backwards[after[at]].stage:
            return moved[task.stage], 1 + task.stage, -task.wave, *turn
        return after[at], 1, 0, *turn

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
        lane = [tasks[at] for at in places if at not in switches or tasks[at].changes is not Changes.FILES]
        files = [at for at, task in enumerate(lane) if task.changes is Changes.FILES]
        last = {task.command: at for at, task in enumerate(lane) if task.changes is Changes.RELOAD}
        for at in last.values() if files else ():
            # A later reload of something else is taken to cover the rest, once this one has had files of its own.
            has_own = any(lane[each].number <= lane[at].number for each in files if each < at)
            if files[-1] > at and not (has_own and max(last.values()) > at):
                early.append(lane[at])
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


def _drained_reloads(steps: Sequence[Task], undone: set[int]) -> Iterator[tuple[int, int]]:
    """Reloads between two commands that undo each other, as "drain" and "enable" do. Such a row is its own undo.

    For each position in it, the one whose turn it takes: the two commands change places.
    """
    for first, out in enumerate(steps):
        if out.undo_changes is not Changes.ANYTHING or not out.command:
            continue
        last = first + 1
        while last < len(steps) and steps[last].subject == out.subject and _only_reloads_or_reads(steps[last]):
            last += 1
        between = range(first + 1, last)
        if last < len(steps) and any(at in undone and steps[at].undo_command for at in between):
            back = steps[last]
            same_place = (back.host, back.subject, back.stage) == (out.host, out.subject, out.stage)
            if same_place and (back.command, back.step.undo) == (out.step.undo, out.command):
                yield from [(first, last), *((at, at) for at in between), (last, first)]


def _only_reloads_or_reads(task: Task) -> bool:
    if task.undo_command:
        return task.kind is Kind.COMMAND and task.undo_changes is Changes.RELOAD
    return task.changes is Changes.NOTHING


def _as_own_reload(task: Task) -> Task:
    return replace(task, changes=Changes.RELOAD, step=replace(task.step, host=task.subject))


def _by_subject(tasks: Sequence[Task]) -> list[list[int]]:
    """The places of each host's tasks, wherever they run, and of the files that other stages put on it with `via`."""
    places: dict[str, list[int]] = {}
    stages = {(task.subject, task.stage) for task in tasks if task.stage}
    for at, task in _acting(tasks):
        places.setdefault(task.subject, []).append(at)
        if task.changes is Changes.FILES and task.host != task.subject and (task.host, task.stage) not in stages:
            places.setdefault(task.host, []).append(at)
    return list(places.values())


def _by_host(tasks: Sequence[Task]) -> list[list[int]]:
    """The places of the tasks that run on each host."""
    places: dict[str, list[int]] = {}
    for at, task in _acting(tasks):
        places.setdefault(task.host, []).append(at)
    return list(places.values())


def _acting(tasks: Sequence[Task]) -> Iterator[tuple[int, Task]]:
    return ((at, task) for at, task in enumerate(tasks) if not task.is_manual and task.kind is not Kind.WAIT)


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
