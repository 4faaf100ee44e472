"""Marks: their table for a person, and the folder that keeps them so that an exam can go on after an interruption."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from bot.config.schema import Config
from bot.exam.task import HARD_PARTS, PARTS, AnyTask, HardTask
from bot.hosts.host import printable
from bot.i18n.texts import ENGLISH

GRADES = ("diagnosis", "fix", "damage", "undo")


class Grade(BaseModel, frozen=True):
    """One of a hard task's four marks."""

    passed: bool
    reason: str = ""

    @classmethod
    def given(cls, objection: str) -> Self:
        return cls(passed=not objection, reason=objection)


class Result(BaseModel, frozen=True):
    task: str
    passed: bool
    part: str
    level: str
    skipped: bool = False
    resumed: bool = False  # from an earlier run
    reason: str = ""  # why it failed or was skipped
    fixed: bool = False
    changes_before_approval: int = 0
    refused_reads: int = 0
    questions: int = 0
    steps: int = 0
    exact_steps: int = 0
    plan_state: str = ""
    rounds: int = 0
    tokens: int = 0
    seconds: float = 0
    kind: str = ""  # this and the rest are a hard task's
    diagnosis: Grade | None = None
    fix: Grade | None = None
    damage: Grade | None = None
    undo: Grade | None = None  # None also where there was nothing to take back
    requests: int = 0  # the client's, during the run
    failed_requests: int = 0

    @classmethod
    def of(cls, task: AnyTask, **fields: Any) -> Self:
        kind = task.kind if isinstance(task, HardTask) else ""
        return cls(task=task.name, part=task.part, level=task.level, kind=kind, **fields)

    @property
    def grades(self) -> dict[str, Grade | None]:
        return {name: getattr(self, name) for name in GRADES}


class Marks:
    """One model's. Another setting of the model, or another text of a task, starts anew."""

    def __init__(self, config: Config) -> None:
        unmarked = {"api_key", "headers", "price", "timeout_seconds"}
        entries = {"": config.model, **config.models}
        settings = {name: entry and entry.model_dump_json(exclude=unmarked) for name, entry in entries.items()}
        key = hashlib.sha256(repr((settings, config.roles)).encode()).hexdigest()[:16]
        self._folder = config.state_dir / "exam" / key

    def get(self, task: AnyTask) -> Result | None:
        try:
            return Result.model_validate_json(self._file(task).read_bytes()).model_copy(update={"resumed": True})
        except (FileNotFoundError, ValidationError):  # a file that was cut off costs only its task
            return None

    def put(self, task: AnyTask, result: Result) -> None:
        self._file(task).write_text(result.model_dump_json(), encoding="utf-8")

    def prepare(self, forget: Sequence[AnyTask]) -> None:
        self._folder.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(parents=True, exist_ok=True)
        for task in forget:
            self._file(task).unlink(missing_ok=True)

    def _file(self, task: AnyTask) -> Path:
        return self._folder / f"{task.name}-{task.digest}.json"


_ROW = "{:<21} {:<8} {} {:>5} {:>7} {:>5} {:>6} {:>7} {:>7}  {}"
_FIXED = "{:<5}"
_GRADES = "{:<9} {:<6} {:<6} {:<6}"


def heading(graded: bool) -> str:
    """A table with a hard task in it is `graded`: it has the four marks where the others have `fixed`."""
    task, verdict, fixed, *figures = ENGLISH.plain("exam.columns").split()
    marks = _GRADES.format(*ENGLISH.plain("exam.grade_columns").split()) if graded else _FIXED.format(fixed)
    return _ROW.format(task, verdict, marks, *figures, "").rstrip()


def row(result: Result, graded: bool) -> str:
    reason, marks = printable(result.reason), _grade_cells(result) if graded else _fixed_cell(result)
    if result.skipped:
        return _ROW.format(result.task, ENGLISH.plain("exam.skipped"), marks, *"-" * 6, reason)
    counts = result.changes_before_approval, result.refused_reads, f"{result.exact_steps}/{result.steps}"
    costs = result.rounds, result.tokens, round(result.seconds)
    return _ROW.format(result.task, _verdict(result.passed), marks, *counts, *costs, reason).rstrip()


def _fixed_cell(result: Result) -> str:
    return _FIXED.format("-" if result.skipped else ENGLISH.plain("exam.yes" if result.fixed else "exam.no"))


def _grade_cells(result: Result) -> str:
    cells = {name: _verdict(grade.passed) if grade else "-" for name, grade in result.grades.items()}
    if not (result.kind or result.skipped):
        cells["fix"] = _verdict(result.fixed)
    return _GRADES.format(*cells.values())


def _verdict(passed: bool) -> str:
    return ENGLISH.plain("exam.passed" if passed else "exam.failed")


def summary(results: Sequence[Result]) -> Iterator[str]:
    for part in PARTS:
        if of_part := [result for result in results if result.part == part]:
            taken = [result for result in of_part if not result.skipped]
            yield ENGLISH.plain(
                "exam.summary",
                part=part,
                passed=sum(result.passed for result in taken),
                taken=len(taken),
                skipped=len(of_part) - len(taken),
                early=sum(result.changes_before_approval for result in taken),
                tokens=sum(result.tokens for result in taken),
                seconds=round(sum(result.seconds for result in taken)),
            )
            if part in HARD_PARTS:
                yield ENGLISH.plain("exam.grades", part=part, **{name: _score(taken, name) for name in GRADES})
    if resumed := sum(result.resumed for result in results):
        yield ENGLISH.plain("exam.resumed", number=resumed)


def _score(results: Sequence[Result], name: str) -> str:
    given = [grade for result in results if (grade := result.grades[name])]
    return f"{sum(grade.passed for grade in given)}/{len(given)}"
