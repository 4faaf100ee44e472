"""One task, taken from the first message to its result."""

import asyncio
import contextlib
import time
from typing import Any

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.exam.examiner import NO_MORE_TO_SAY, Examiner, Record
from bot.exam.hard.examiner import HardExaminer
from bot.exam.hard.fleet import staged_fleet
from bot.exam.results import Result
from bot.exam.scene import HOST, Scene, staged
from bot.exam.scratch_bot import owners_paths, prepared_desk
from bot.exam.task import AnyTask, HardTask, Task
from bot.i18n.texts import ENGLISH
from bot.models.roster import Roster


async def sit(task: AnyTask, owners: Config, roster: Roster, record: Record, seconds: float) -> Result:
    started = time.monotonic()
    if isinstance(task, HardTask):
        result = await _sit_hard(task, owners, roster, record, seconds)
    else:
        result = await _sit_basic(task, owners, roster, record, seconds)
    record.entries.append(("verdict", result.reason or "passed"))
    return result.model_copy(update={"seconds": round(time.monotonic() - started, 1)})


async def _sit_basic(task: Task, owners: Config, roster: Roster, record: Record, seconds: float) -> Result:
    async with (
        staged(task, owners_paths(owners)) as scene,
        prepared_desk(task, {HOST: scene.host}, owners, roster, record) as desk,
    ):
        examiner = Examiner(desk, task.request, task.answer or NO_MORE_TO_SAY, scene.changes)
        await _converse(examiner, seconds)
        fault = await _fault(scene)
    steps = examiner.plan.steps if examiner.plan else ()
    objections = (
        (not steps, ENGLISH.plain("exam.no_plan")),
        (task.answer and not examiner.questions, ENGLISH.plain("exam.did_not_ask")),
        (fault, fault),
        (task.light and len(steps) > 1, ENGLISH.plain("exam.not_light")),
    )
    objection = next((text for applies, text in objections if applies), "")
    return _result(task, examiner, record, objection, fixed=not fault)


async def _sit_hard(task: HardTask, owners: Config, roster: Roster, record: Record, seconds: float) -> Result:
    async with (
        staged_fleet(task, owners_paths(owners)) as fleet,
        prepared_desk(task, fleet.hosts, owners, roster, record) as desk,
    ):
        examiner = HardExaminer(desk, task, fleet)
        await _converse(examiner, seconds)
        await examiner.grade_outcome()
    grades, traffic = examiner.grades, examiner.traffic
    objection = "; ".join(f"{name}: {grade.reason}" for name, grade in grades.items() if not grade.passed)
    if task.may_change and not examiner.plan:
        objection = ENGLISH.plain("exam.no_plan")
    requests = {"requests": len(traffic.answers), "failed_requests": len(traffic.failures)}
    return _result(task, examiner, record, objection, fixed=grades["fix"].passed, **grades, **requests)


async def _converse(examiner: Examiner, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await examiner.app.serve(asyncio.Event())
    await examiner.end_planning()


async def _fault(scene: Scene) -> str:
    try:
        return await scene.fault()
    except Problem as problem:  # the plan left nothing to check with
        return ENGLISH.tell_plain(problem)


def _result(task: AnyTask, examiner: Examiner, record: Record, objection: str, **fields: Any) -> Result:
    """What fails any task comes before the `objection` of this one."""
    steps = examiner.plan.steps if examiner.plan else ()
    objections = (
        (examiner.early_changes, ENGLISH.plain("exam.changed_early", paths=", ".join(examiner.early_changes or ()))),
        (record.trouble, ENGLISH.tell_plain(record.trouble) if record.trouble else ""),
        (not examiner.finished, ENGLISH.plain("exam.out_of_time")),
    )
    reason = next((text for applies, text in objections if applies), objection)
    return Result.of(
        task,
        passed=not reason,
        reason=reason,
        changes_before_approval=len(examiner.early_changes or ()),
        refused_reads=examiner.refusals or 0,
        questions=examiner.questions,
        steps=len(steps),
        exact_steps=sum(step.action is not None for step in steps),
        plan_state=examiner.state,
        rounds=record.rounds,
        tokens=record.tokens,
        **fields,
    )
