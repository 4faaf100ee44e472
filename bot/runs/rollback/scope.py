"""Which steps need a rollback timer, and what it puts back: only what the plan's own steps touched."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse

from bot.domain.package_data import data_patterns
from bot.plans import values
from bot.plans.format.plan import Command, Step
from bot.policy.commands.loose import outline
from bot.policy.risks import command_risks, named_paths, path_risks, programs
from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.spec import Changes, Kind, Task


@dataclass(frozen=True)
class Setting:
    """State outside files. `save` prints it and `restore` reads it, both as root."""

    save: str
    restore: str


@dataclass(frozen=True)
class Rescue:
    positions: tuple[int, ...]  # of the entries that it takes back
    paths: tuple[str, ...]
    settings: tuple[Setting, ...]
    commands: tuple[tuple[str, bool], ...]  # each with whether it is strict

    @property
    def empty(self) -> bool:
        return not (self.paths or self.settings or self.commands)


_PATTERNS = data_patterns("runs/rollback/scope.toml")
_SETTINGS = {programs: Setting(**commands) for programs, commands in _PATTERNS["settings"].items()}
_UFW_FILES = ("/etc/ufw/user.rules", "/etc/ufw/user6.rules", "/etc/ufw/ufw.conf", "/etc/default/ufw")
_FOLDER, _RELOAD, _SERVICE = (re.compile(_PATTERNS[name]) for name in ("folder", "reload", "service"))
_OPPOSITES = _PATTERNS["opposites"]
# Only a command that does one thing is reversed or repeated without being told how.
_PLAIN = re.compile(r"[^;&|\n]*")


def _reloads(step: Step) -> bool:
    """Whether the step makes a service read its files, so that going back means doing it again afterwards."""
    again = step.reload or step.undo.strip() == step.command.strip()
    return bool(step.command and (again or _RELOAD.search(step.undo or step.command)))


def may_be_needed(run: Run, entry: Entry) -> bool:
    """A quick no for most entries."""
    return any(risk.locks_out for task in run.spec.steps_on(entry.task.host) for risk in task.risks)


def for_entry(run: Run, entry: Entry) -> Rescue | None:
    """None if the entry can't lock anyone out. A changed file stays a danger until something has reloaded it."""
    host, unloaded = entry.task.host, False
    involved: dict[int, Task] = {}
    if (
        not host
        or run.purpose is not Purpose.RUN
        or entry.task.kind not in (Kind.COMMAND, Kind.FILE, Kind.COPY, Kind.REBOOT)
    ):
        return None
    for each in _up_to(run, entry) if may_be_needed(run, entry) else ():
        step = each.task.step
        if _locks_out(step) or (involved and _reloads(step)):
            involved[each.position], unloaded = run.with_outputs(each).task, not _reloads(step)
        elif each.task.kind is Kind.REBOOT and each is not entry:
            unloaded = False
    if entry.position not in involved and not (unloaded and not entry.task.path):
        return None
    tasks, steps = list(involved.values()), [task.step for task in involved.values()]
    names = {word for step in steps for word in (*_programs(step), step.command)}
    paths = [path for step in steps for path in _paths(step)] + (list(_UFW_FILES) if "ufw" in names else [])
    settings = [each for pattern, each in _SETTINGS.items() if any(re.fullmatch(pattern, name) for name in names)]
    commands = [_way_back(task) for task in (*filterfalse(_waits, reversed(tasks)), *filter(_waits, tasks))]
    commands = [each for each in commands if each[0]]
    return Rescue(tuple(involved), tuple(dict.fromkeys(paths)), tuple(settings), tuple(commands))


def _up_to(run: Run, entry: Entry) -> Iterator[Entry]:
    """What has been done on the entry's host, for any host of its wave, and then the entry itself."""
    for each in (run.entries[position] for position in run.spec.positions_on(entry.task.host)):
        if each.task.subject != entry.task.subject and each.task.wave == entry.task.wave:
            counts = each.progress is not Progress.WAITING
        else:
            counts = each.position < entry.position
        spared = each.progress is Progress.SKIPPED or (each.progress is Progress.UNCHANGED and not each.task.path)
        if counts and not spared and each.task.kind not in (Kind.OPEN, Kind.WAIT):
            yield each
    yield entry


def _way_back(task: Task) -> tuple[str, bool]:
    command = values.in_script(task.step.undo or _reversal(task.step), task.values)
    return command, bool(task.step.undo) and task.step.undo_strict


def _waits(task: Task) -> bool:
    """Whether its way back does nothing but reload, and so comes after the rest."""
    return task.undo_changes is Changes.RELOAD if task.step.undo else _reloads(task.step)


@lru_cache(maxsize=512)  # every step asks about all before it
def _locks_out(step: Step) -> bool:
    if isinstance(step.action, Command):
        return any(risk.locks_out for risk in command_risks(step.action.command))
    return bool(_paths(step))


def _paths(step: Step) -> list[str]:
    named = _files_of(step.command) if step.command else [step.path]
    return [path for path in named if any(risk.locks_out for risk in path_risks(path))]


def _files_of(command: str) -> list[str]:
    """Its paths as the host will read them: after a `cd`, and inside a folder that something is copied to."""
    folder, paths = "", named_paths(command)
    for program, *words in outline(command).commands:
        names = [posixpath.join(folder, word) for word in words if re.fullmatch(r"[\w./~@][\w./@+-]*", word)]
        if program == "cd" and names:
            folder = names[0]
        elif program in ("cp", "mv", "install", "ln", "rsync") and names and _FOLDER.search(names[-1]):
            paths += [posixpath.join(names[-1], posixpath.basename(name)) for name in names[:-1]]
    if folder:
        paths += [posixpath.join(folder, path) for path in paths if not path.startswith(("/", "~"))]
    return [posixpath.normpath(path) for path in paths]


def _programs(step: Step) -> list[str]:
    return [name.rpartition("/")[2] for name in programs(step.command)] if step.command and _locks_out(step) else []


def _reversal(step: Step) -> str:
    """The way back for a step that names none."""
    command = step.command.strip()
    parts = [part.strip() for part in re.split(r"&&|;|\n", command)]
    again = [part for part in parts if _RELOAD.search(part) and _SERVICE.match(part) and _PLAIN.fullmatch(part)]
    if again:  # a service that died of its new settings can't be reloaded
        return " && ".join(f"{{ {part} || {re.sub(r' reload(?= |$)', ' restart', part)}; }}" for part in again)
    if not _PLAIN.fullmatch(command):
        return ""
    if step.reload or _RELOAD.search(command):
        return command
    return next((re.sub(old, new, command, count=1) for old, new in _OPPOSITES if re.match(old, command)), "")
