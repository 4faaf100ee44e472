"""What a run does next, and in which order it is taken back. These are pure functions of its spec and journal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.spec import Changes, Kind, Task
from bot.store.tables import RunState

ALLOWED, UNGUARDED = "step", "unguarded"  # the decisions that let an entry start without another question


@dataclass(frozen=True)
class Start:
    entries: list[Entry]


@dataclass(frozen=True)
class Ask:
    entry: Entry


@dataclass(frozen=True)
class Delegate:
    entry: Entry


@dataclass(frozen=True)
class End:
    state: RunState


def schedule(run: Run) -> Start | Ask | Delegate | End:
    """Anything but `Start` holds only once nothing is at work any more."""
    ahead = front(run)
    waiting = [entry for entry in ahead if entry.progress is Progress.WAITING]
    free = [entry for entry in waiting if not _must_ask(run, entry)]
    if exact := [entry for entry in free if entry.task.kind is not Kind.OPEN]:
        return Start(exact)
    if waiting:
        return Delegate(free[0]) if free else Ask(waiting[0])
    if all(entry.settled for entry in run.entries):
        return End(finished(run))
    return End(RunState.INTERRUPTED if any(entry.in_doubt for entry in ahead) else RunState.FAILED)


def finished(run: Run) -> RunState:
    return RunState.UNDONE if run.purpose is Purpose.UNDO else RunState.DONE


def front(run: Run) -> list[Entry]:
    """Where each host of the earliest unfinished wave stands. A failed check holds up steps, but not other checks."""
    ahead: dict[str, Entry] = {}
    wave, gate_closed = None, False
    for entry in (each for each in run.entries if not each.settled):
        is_check = entry.task.kind is Kind.CHECK
        if is_check and entry.failed:
            gate_closed = True
        elif wave not in (None, entry.task.wave) or (gate_closed and not is_check):
            break
        else:
            wave = entry.task.wave
            ahead.setdefault(entry.task.host, entry)
    return list(ahead.values())


def current(run: Run) -> Entry | None:
    """The entry that a question is about: the first that is stuck, or else the next to start."""
    return min(front(run), key=lambda entry: entry.progress is Progress.WAITING, default=None)


def ways_on(run: Run) -> list[str]:
    """What a person can choose for a run that has ended early."""
    entry = current(run)
    undo = ["undo"] if run.purpose is Purpose.RUN and any(each.tries for each in run.steps) else []
    if any(each.progress is Progress.ROLLED_BACK for each in run.entries):
        return []  # the same steps would lock us out again
    if entry is None:
        return ["continue" if all(each.settled for each in run.entries) else "retry", *undo]
    if entry.progress in (Progress.WAITING, Progress.RUNNING) or _is_repeatable(entry):
        return ["continue", *undo, "leave"]
    if entry.timer:
        return ["look", *undo]
    if entry.in_doubt:
        return ["look", "retry", "skip", *undo]
    return ["retry", *([UNGUARDED] if entry.unarmed else []), "skip", *undo]


def choose(run: Run, decision: str) -> list[Entry]:
    """The entries that a person's choice is about, marked with it."""
    if decision == "look":
        return []
    if (entry := current(run)) is None:
        return [each.afresh() for each in run.entries if each.task.kind is Kind.CHECK and each.task.command]
    stuck = [each for each in front(run) if each.progress is not Progress.WAITING]
    return [replace(each, decision=decision) for each in stuck or [entry]]


def decided(entry: Entry) -> Entry:
    """The entry once its decision is carried out. Call it after looking at the host, which may have made that moot."""
    if entry.settled or entry.timer or entry.progress in (Progress.RUNNING, Progress.ROLLED_BACK):
        return replace(entry, decision="")
    if entry.decision == "skip":
        return replace(entry, progress=Progress.SKIPPED, decision="")
    if entry.decision in ("retry", UNGUARDED):
        return entry.afresh(UNGUARDED if entry.decision == UNGUARDED else ALLOWED)
    if entry.decision == "continue":
        return entry.afresh() if _is_repeatable(entry) else replace(entry, decision="")
    return entry


def undo_order(backwards: Sequence[Task]) -> list[Task]:
    """Strict reverse order, except that a reload waits for the files of the steps just before it on its host.

    Reloads that wait for the same files keep the plan's order, as in `daemon-reload` and then `restart`.
    """
    switches = _switches(backwards)

    def place(index: int) -> tuple[int, bool, int]:
        after = index
        for later, other in _later_on_host(backwards, index) if backwards[index].changes is Changes.RELOAD else ():
            if other.changes is Changes.FILES and (after == index or later not in switches):
                after = later
            elif other.changes is not Changes.RELOAD or after != index:
                break
        return after, after != index, -index

    return [replace(backwards[index], wave=wave) for wave, index in enumerate(sorted(range(len(backwards)), key=place))]


def early_reloads(tasks: Sequence[Task]) -> list[Task]:
    """An undo's reloads after which a file of their host came back."""
    early, switches = [], _switches(tasks)
    for index, task in enumerate(tasks):
        later = [each.changes for at, each in _later_on_host(tasks, index) if at not in switches]
        if task.changes is Changes.RELOAD and Changes.FILES in later and Changes.RELOAD not in later:
            early.append(task)
    return early


def _switches(tasks: Sequence[Task]) -> set[int]:
    """The places of those whose file the plan changes again after its last reload, as it does with a health flag."""
    reloads = sorted((task.number, task.host) for task in tasks if task.changes is Changes.RELOAD)
    last = {host: number for number, host in reloads}
    again = {_file_of(task) for task in tasks if task.number > last.get(task.host, 0)}
    return {at for at, task in enumerate(tasks) if task.number < last.get(task.host, 0) and _file_of(task) in again}


def _file_of(task: Task) -> tuple[str, str]:
    return task.host, task.path or "".join(task.command.split()[-1:])


def _later_on_host(tasks: Sequence[Task], index: int) -> list[tuple[int, Task]]:
    later = enumerate(tasks[index + 1 :], index + 1)
    return [(place, task) for place, task in later if task.host == tasks[index].host and not task.is_manual]


def _must_ask(run: Run, entry: Entry) -> bool:
    reviewed = run.review and entry.task.kind is not Kind.CHECK
    return (reviewed or entry.task.confirm) and entry.decision not in (ALLOWED, UNGUARDED)


def _is_repeatable(entry: Entry) -> bool:
    """Whether it was cut short, and doing it again is simply part of going on."""
    reads = entry.task.kind is Kind.CHECK and entry.task.changes is Changes.NOTHING
    return (reads or entry.task.kind is Kind.RESTORE) and not entry.failed
