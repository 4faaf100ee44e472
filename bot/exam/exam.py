"""The whole exam: one task after another, skipping those that are marked already."""

from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.config.schema import Config
from bot.domain.markdown import fence
from bot.domain.problem import Problem
from bot.exam.box.box import opened_box
from bot.exam.examiner import Record
from bot.exam.results import Marks, Result
from bot.exam.sitting import sit
from bot.exam.task import AnyTask
from bot.i18n.texts import ENGLISH
from bot.models.roster import Roster


@dataclass(frozen=True)
class Options:
    seconds: float  # for each task
    fresh: bool = False
    transcripts: Path | None = None


async def require_confinement() -> None:
    async with opened_box("trial", {}):
        pass


async def examine(
    config: Config, tasks: Sequence[AnyTask], options: Options, progress: Callable[[str], None]
) -> AsyncGenerator[Result, None]:
    marks, roster = Marks(config), Roster(config)
    try:
        name = roster.get("plan").name
        _prepare(marks, tasks, options)
        for number, task in enumerate(tasks, 1):
            if task.missing:
                yield _skipped(task, ENGLISH.plain("exam.missing", programs=", ".join(task.missing)))
            elif earlier := marks.get(task):
                yield earlier
            else:
                progress(ENGLISH.plain("exam.progress", number=number, total=len(tasks), task=task.name, model=name))
                yield await _take(task, config, roster, marks, options)
    finally:
        await roster.close()


def _prepare(marks: Marks, tasks: Sequence[AnyTask], options: Options) -> None:
    """Before the first task, so that a folder that can't be made costs no model time."""
    try:
        if options.transcripts:
            options.transcripts.mkdir(parents=True, exist_ok=True)
        marks.prepare(forget=tasks if options.fresh else [])
    except OSError as error:
        raise Problem("exam.cannot_write", path=str(error.filename), reason=error.strerror) from None


async def _take(task: AnyTask, config: Config, roster: Roster, marks: Marks, options: Options) -> Result:
    record = Record()
    try:
        result = await sit(task, config, roster, record, options.seconds)
    except Problem as problem:
        if problem.phrase.key != "exam.setup_failed":
            raise
        return _skipped(task, ENGLISH.tell_plain(problem))
    if record.trouble and not record.rounds:
        raise record.trouble
    if not record.trouble:  # else the next run tries it again
        marks.put(task, result)
    if options.transcripts:
        text = "\n\n".join([f"# {task.name}", *(f"## {who}\n{fence(said)}" for who, said in record.entries)])
        (options.transcripts / f"{task.name}.md").write_text(text + "\n", encoding="utf-8", errors="replace")
    return result


def _skipped(task: AnyTask, reason: str) -> Result:
    return Result.of(task, passed=False, skipped=True, reason=reason)
