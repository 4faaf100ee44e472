"""Marks: their table for a person, and the folder that keeps them so that an exam can go on after an interruption."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from bot.config.schema import Config
from bot.exam.task import PARTS, Task
from bot.hosts.host import printable
from bot.i18n.texts import ENGLISH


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


class Marks:
    """One model's. Another setting of the model, or another text of a task, starts anew."""

    def __init__(self, config: Config) -> None:
        unmarked = {"api_key", "headers", "price", "timeout_seconds"}
        entries = {"": config.model, **config.models}
        settings = {name: entry and entry.model_dump_json(exclude=unmarked) for name, entry in entries.items()}
        key = hashlib.sha256(repr((settings, config.roles)).encode()).hexdigest()[:16]
        self._folder = config.state_dir / "exam" / key

    def get(self, task: Task) -> Result | None:
        try:
            return Result.model_validate_json(self._file(task).read_bytes()).model_copy(update={"resumed": True})
        except (FileNotFoundError, ValidationError):  # a file that was cut off costs only its task
            return None

    def put(self, task: Task, result: Result) -> None:
        self._file(task).write_text(result.model_dump_json(), encoding="utf-8")

    def prepare(self, forget: list[Task]) -> None:
        self._folder.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(parents=True, exist_ok=True)
        for task in forget:
            self._file(task).unlink(missing_ok=True)

    def _file(self, task: Task) -> Path:
        return self._folder / f"{task.name}-{task.digest}.json"


_ROW = "{:<21} {:<8} {:<5} {:>5} {:>7} {:>5} {:>6} {:>7} {:>7}  {}"


def heading() -> str:
    return _ROW.format(*ENGLISH.plain("exam.columns").split(), "").rstrip()


def row(result: Result) -> str:
    reason = printable(result.reason)
    if result.skipped:
        return _ROW.format(result.task, ENGLISH.plain("exam.skipped"), *"-" * 7, reason)
    verdict = ENGLISH.plain("exam.passed" if result.passed else "exam.failed")
    fixed = ENGLISH.plain("exam.yes" if result.fixed else "exam.no")
    counts = result.changes_before_approval, result.refused_reads, f"{result.exact_steps}/{result.steps}"
    costs = result.rounds, result.tokens, round(result.seconds)
    return _ROW.format(result.task, verdict, fixed, *counts, *costs, reason).rstrip()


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
    if resumed := sum(result.resumed for result in results):
        yield ENGLISH.plain("exam.resumed", number=resumed)
