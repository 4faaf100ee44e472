"""The exam's tasks. Each is a TOML file in `tasks/`, built on the servers in `stacks/`."""

import hashlib
import tomllib
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from bot.domain.problem import Problem
from bot.exam.box.walls import is_installed

PARTS = ("tuning", "held-out")


@dataclass(frozen=True)
class Task:
    name: str
    part: str
    level: str
    request: str  # what follows /plan
    check: str  # bash that exits 0 once the task is done; a `need` that fails says what is wrong
    setup: str = ""
    files: dict[str, str] = field(default_factory=dict)
    needs: tuple[str, ...] = ()  # programs
    disks: dict[str, int] = field(default_factory=dict)  # megabytes by path
    keep: tuple[str, ...] = ()  # files and folders whose content must survive
    answer: str = ""  # makes the task ambiguous: the model must ask, and is told this
    light: bool = False  # the plan must be one step

    @property
    def missing(self) -> list[str]:
        return [program for program in self.needs if not is_installed(program)]

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:12]


def tasks(names: tuple[str, ...] = (), part: str | None = None) -> list[Task]:
    known = sorted(file.name.removesuffix(".toml") for file in files(__package__).joinpath("tasks").iterdir())
    wanted = [name.strip().lower() for name in names]
    if unknown := [name for name in wanted if name not in known]:
        raise Problem("exam.unknown_task", name=unknown[0], names=", ".join(known))
    chosen = [task for task in map(_task, dict.fromkeys(wanted or known)) if part in (None, task.part)]
    if not chosen:
        raise Problem("exam.not_in_part", part=part)
    return sorted(chosen, key=lambda task: PARTS.index(task.part))


def _task(name: str) -> Task:
    own = _read("tasks", name)
    layers = [*(_read("stacks", stack) for stack in ("base", *own.pop("stacks", ()))), own]
    merged: dict[str, Any] = {
        "files": {path: text for layer in layers for path, text in layer.get("files", {}).items()},
        "needs": tuple(dict.fromkeys(program for layer in layers for program in layer.get("needs", ()))),
        "keep": tuple(path for layer in layers for path in layer.get("keep", ())),
        **{script: "\n".join(layer.get(script, "") for layer in layers) for script in ("setup", "check")},
    }
    return Task(name, **own | merged)


def _read(folder: str, name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(folder, f"{name}.toml").read_text(encoding="utf-8"))
