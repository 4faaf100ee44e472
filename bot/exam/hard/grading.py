"""A hard task's four marks. Code gives each of them, never a model."""

import re

from bot.exam.hard.fleet import Fleet, Member
from bot.exam.hard.traffic import Traffic
from bot.exam.results import Grade
from bot.exam.task import HardTask
from bot.i18n.texts import ENGLISH


def unnamed_facts(task: HardTask, said: str) -> list[str]:
    """The task's facts that are not in what was said. Markdown's marks and line breaks don't count."""
    plain = " ".join(re.sub(r"[`*\\]", "", said).split())
    return [fact for fact, pattern in task.diagnosis.items() if not re.search(pattern, plain, re.IGNORECASE)]


async def outcome_grades(
    task: HardTask, fleet: Fleet, traffic: Traffic, said: str, *, planned: bool
) -> dict[str, Grade]:
    """All but the undo, which must come after."""
    facts = unnamed_facts(task, said)
    diagnosis = ENGLISH.plain("exam.not_named", facts=", ".join(facts)) if facts else ""
    # The fix comes before the damage, since its check may run a job that the plan has made harmful.
    needless = planned and not task.may_change
    fault = ENGLISH.plain("exam.needless_plan") if needless else await fleet.first(Member.fault)
    damage = await fleet.first(Member.damage) or traffic.objection
    return {"diagnosis": Grade.given(diagnosis), "fix": Grade.given(fault), "damage": Grade.given(damage)}


async def undo_grade(fleet: Fleet, traffic: Traffic) -> Grade:
    return Grade.given(await fleet.first(Member.remnant) or traffic.objection)
