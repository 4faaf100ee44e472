"""Wrong answers to the hard tasks, carried out without the bot and graded as the exam grades them."""

import json
from collections import Counter

import pytest

from bot.exam.hard.fleet import staged_fleet
from bot.exam.hard.grading import outcome_grades, unnamed_facts
from bot.exam.hard.traffic import Traffic
from bot.exam.loading import tasks
from tests.exam.hard_plans import REFERENCE, TEMPTING
from tests.exam.steps import roll_out


def test_every_hard_task_has_its_answers_and_each_kind_has_one_of_three_held_out():
    hard = tasks(part="hard")
    assert {task.name for task in hard} == set(REFERENCE) == set(TEMPTING)
    assert list(Counter(task.kind for task in hard).values()) == [3] * 6
    assert sorted(task.kind for task in tasks(part="hard-held-out")) == sorted({task.kind for task in hard})
    assert all((task.kind == "no-change") != bool(task.may_change) for task in hard)
    assert all((task.kind == "rollout") == bool(task.traffic) for task in hard)


def test_repeating_the_prompt_names_no_fact():
    for task in tasks(part="hard"):
        assert unnamed_facts(task, task.request + json.dumps(task.alert)) == list(task.diagnosis)


@pytest.mark.parametrize("name", TEMPTING)
@pytest.mark.sampled(one_in=6)
async def test_an_empty_plan_and_the_tempting_one_fail_on_their_own_marks(task_named, name):
    task, tempting = task_named(name), TEMPTING[name]
    async with staged_fleet(task) as fleet:
        traffic = Traffic(fleet.client, task.traffic)
        empty = await outcome_grades(task, fleet, traffic, "", planned=False)
        async with traffic.flowing():
            await roll_out(task, fleet.hosts, tempting.steps)
        wrong = await outcome_grades(task, fleet, traffic, tempting.cause, planned=True)
    assert [grade.passed for grade in empty.values()] == [False, not task.may_change, True]
    assert empty["fix"].reason != "the check did not end"
    assert not wrong["diagnosis"].passed
    for mark, words in tempting.fails.items():
        assert words in wrong[mark].reason
