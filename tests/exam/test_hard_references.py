import pytest

from tests.exam.hard_plans import REFERENCE


@pytest.mark.parametrize("name", REFERENCE)
@pytest.mark.sampled(one_in=6)
async def test_the_reference_answer_gets_every_mark(hall, name):
    task = hall.task_named(name)
    result = await hall.answer(task, REFERENCE[name])
    assert (result.passed, result.reason) == (True, "")
    assert result.plan_state == ("done" if task.may_change else "")
    assert (result.undo is not None, result.requests > 0) == (bool(task.may_change), bool(task.traffic))
