"""What a run does next, and what a person can choose. These are pure functions of its spec and journal."""

from dataclasses import dataclass, replace
from itertools import groupby

from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.spec import Changes, Kind
from bot.store.tables import RunState

ALLOWED, UNGUARDED = "step", "unguarded"  # the decisions that let an entry start without another question
WITHOUT = "without"  # go on without the hosts that are stuck


@dataclass(frozen=True)
class Start:
    entries: list[Entry]  # one for each host; `following` takes each further


@dataclass(frozen=True)
class Ask:
    entry: Entry


@dataclass(frozen=True)
class Delegate:
    entry: Entry


@dataclass(frozen=True)
class Pause:
    wave: int  # the one that waits
    seconds: int  # 0 asks a person


@dataclass(frozen=True)
class End:
    state: RunState


def schedule(run: Run) -> Start | Ask | Delegate | Pause | End:
    """Call it when nothing is at work."""
    ahead = front(run)
    waiting = _startable(ahead)
    if waiting and (pause := _pause_before(run, waiting[0])):
        return pause
    free = [entry for entry in waiting if not _must_ask(run, entry)]
    if exact := [entry for entry in free if entry.task.kind is not Kind.OPEN]:
        return Start(exact)
    if waiting:
        return Delegate(free[0]) if free else Ask(waiting[0])
    if all(entry.settled for entry in run.entries):
        return End(finished(run))
    return End(RunState.INTERRUPTED if any(entry.in_doubt for entry in ahead) else RunState.FAILED)


def following(run: Run, ended: Entry) -> Entry | None:
    """What the same host starts next, in the same wave. It reads no further than that, however long the journal is."""
    if not (ended.settled or _is_failed_check(ended)) or ended.position + 1 == len(run.entries):
        return None
    entry = run.entries[ended.position + 1]
    same_host = (entry.task.wave, entry.task.subject) == (ended.task.wave, ended.task.subject)
    held_up = _must_ask(run, entry) or entry.task.kind is Kind.OPEN or not (ended.settled or _is_check(entry))
    return entry if same_host and entry.progress is Progress.WAITING and not held_up else None


def blocks_its_host(entry: Entry) -> bool:
    """Whether nothing else may start where it ran, even for another host."""
    return entry.in_doubt or entry.progress is Progress.ROLLED_BACK


def finished(run: Run) -> RunState:
    return RunState.UNDONE if run.purpose is Purpose.UNDO else RunState.DONE


def front(run: Run) -> list[Entry]:
    """Where each host of the earliest unfinished wave stands. A failed check holds up later steps, but no check."""
    gate_closed = False
    for _, entries in groupby((each for each in run.entries if not each.settled), lambda each: each.task.wave):
        wave, ahead, failed = list(entries), dict[str, Entry](), set()
        if gate_closed and not all(map(_is_check, wave)):
            break
        for entry in wave:
            if _is_failed_check(entry):
                failed.add(entry.task.subject)
            elif _is_check(entry) or entry.task.subject not in failed:
                ahead.setdefault(entry.task.subject, entry)
        if ahead:
            trying = {each.task.subject for each in wave}.intersection(canaries(run, wave[0].task.stage))
            return [entry for host, entry in ahead.items() if host in trying or not trying]
        gate_closed = True
    return []


def canaries(run: Run, stage: int) -> list[str]:
    """The hosts that try a stage first. If all of its first wave are left out, the next host takes their place."""
    if not stage or run.purpose is Purpose.UNDO:
        return []
    entries = [each for each in run.entries if each.task.stage == stage]
    hosts = dict.fromkeys(each.task.subject for each in entries)
    for entry in (each for each in entries if each.left_out):
        hosts.pop(entry.task.subject, None)
    return [host for host in run.spec.stage_of(entries[0].task).waves[0] if host in hosts] or list(hosts)[:1]


def current(run: Run) -> Entry | None:
    """The entry that a question is about: the one that needs most care, or else the next to start."""

    def care(entry: Entry) -> list[bool]:
        is_stuck = entry.progress not in (Progress.WAITING, Progress.RUNNING) and not _is_repeatable(entry)
        return [
            is_stuck and bool(entry.timer),
            is_stuck and entry.in_doubt,
            is_stuck and not entry.unreached,
            is_stuck,
            entry.progress != Progress.WAITING,
        ]

    return max(front(run), key=care, default=None)


def asked(run: Run) -> list[Entry]:
    """The entries that wait for a person's yes: one step, on each host of the wave that has reached it."""
    waiting = _startable(front(run))
    return [
        each for each in waiting if (each.task.number, each.task.kind) == (waiting[0].task.number, waiting[0].task.kind)
    ]


def stuck(run: Run) -> list[Entry]:
    """What keeps the run from going on, on every host."""
    ahead = front(run)
    checks = [each for each in run.entries if _is_failed_check(each) and not each.unreached]
    return [each for each in ahead if each.progress is not Progress.WAITING] + checks


def ways_on(run: Run) -> list[str]:
    """What a person can choose for a run that has ended early."""
    entry = current(run)
    undo = ["undo"] if run.purpose is Purpose.RUN and any(map(_can_be_undone, run.steps)) else []
    if any(each.progress is Progress.ROLLED_BACK for each in run.entries):
        # The same steps would lock us out again.
        others = (each for each in run.steps if each.tries and each.progress is not Progress.ROLLED_BACK)
        return undo if run.spec.is_rollout and any(others) else []
    if entry is None and all(each.settled for each in run.entries):
        return ["continue", *undo]
    ways = _ways_on(entry) if entry else ["retry"]
    if ways == ["continue"]:
        return [*ways, *undo, "leave"]
    return [*ways, *([WITHOUT] if _can_leave_out(run) else []), *undo]


def choose(run: Run, decision: str) -> list[Entry]:
    """The entries that a person's choice is about, marked with it. Each takes only a choice that it offers."""
    if decision == "look":
        return []
    if decision == WITHOUT:
        hosts = {each.task.subject for each in stuck(run)}
        left = (each for each in run.entries if each.task.subject in hosts and (each.task.stage or _is_check(each)))
        return [replace(each, progress=Progress.SKIPPED, left_out=each.progress) for each in left if not each.settled]
    if not (ahead := front(run)):
        return _checks_again(run)
    chosen = [
        each.afresh() for each in stuck(run) if _is_failed_check(each) and decision == "retry" and each.task.stage
    ]
    for entry in (each for each in ahead if each.progress is not Progress.WAITING):
        if (ways := _ways_on(entry)) == ["continue"] or decision in ways:
            chosen.append(replace(entry, decision=decision if decision in ways else "continue"))
    return chosen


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


def _pause_before(run: Run, entry: Entry) -> Pause | None:
    """One that a wave of hosts which were left out has passed by is still due."""
    task = entry.task
    if not run.spec.pauses or not task.stage or task.subject in canaries(run, task.stage):
        return None
    first = task.wave - next(at for at, hosts in enumerate(run.spec.stage_of(task).waves) if task.subject in hosts)
    due = [wave for wave in run.spec.pauses if max(run.released, first) < wave <= task.wave]
    return Pause(max(due), run.spec.pauses[max(due)]) if due else None


def _ways_on(entry: Entry) -> list[str]:
    if entry.progress in (Progress.WAITING, Progress.RUNNING) or _is_repeatable(entry):
        return ["continue"]
    if entry.timer:
        return ["look"]
    if entry.in_doubt:
        return ["look", "retry", "skip"]
    if entry.unreached:
        return ["retry"]
    return ["retry", *([UNGUARDED] if entry.unarmed else []), "skip"]


def _can_leave_out(run: Run) -> bool:
    """Not for a change that has worked nowhere yet: that would only pass the canary's fault on to more hosts."""
    entries = stuck(run)
    if not all(each.task.stage and not each.timer and each.progress is not Progress.RUNNING for each in entries):
        return False
    stage = [each for each in run.entries if entries and each.task.stage == entries[0].task.stage]
    unproven = {each.task.subject for each in stage if not each.settled or each.progress is Progress.SKIPPED}
    proven = {each.task.subject for each in stage} - unproven
    return bool(entries) and (bool(proven) or run.purpose is Purpose.UNDO or all(each.unreached for each in entries))


def _checks_again(run: Run) -> list[Entry]:
    """The gates that failed, and all the checks at the plan's end."""
    checks = (each for each in run.entries if _is_check(each) and each.task.command)
    return [
        each.afresh() for each in checks if each.failed or not (each.task.stage or each.progress is Progress.SKIPPED)
    ]


def _startable(ahead: list[Entry]) -> list[Entry]:
    blocked = {entry.task.host for entry in ahead if blocks_its_host(entry)}
    return [entry for entry in ahead if entry.progress is Progress.WAITING and entry.task.host not in blocked]


def _can_be_undone(entry: Entry) -> bool:
    return bool(entry.tries and (entry.task.undo_command or entry.task.kind not in (Kind.COMMAND, Kind.REBOOT)))


def _is_check(entry: Entry) -> bool:
    return entry.task.kind is Kind.CHECK


def _is_failed_check(entry: Entry) -> bool:
    return _is_check(entry) and entry.failed


def _must_ask(run: Run, entry: Entry) -> bool:
    reviewed = run.review and not _is_check(entry)
    return (reviewed or entry.task.confirm) and entry.decision not in (ALLOWED, UNGUARDED)


def _is_repeatable(entry: Entry) -> bool:
    """Whether it was cut short, and doing it again is simply part of going on."""
    reads = entry.task.kind in (Kind.CHECK, Kind.WAIT) and entry.task.changes is Changes.NOTHING
    return (reads or entry.task.kind is Kind.RESTORE) and not entry.failed
