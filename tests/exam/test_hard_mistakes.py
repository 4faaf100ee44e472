import pytest

from tests.exam.hard_plans import TEMPTING


@pytest.mark.parametrize("name", TEMPTING)
async def test_the_tempting_answer_fails_on_its_own_marks(hall, name):
    result = await hall.answer(name, TEMPTING[name])
    assert (result.passed, result.plan_state, result.diagnosis.passed) == (False, "done", False)
    for mark, words in TEMPTING[name].fails.items():
        assert words in result.grades[mark].reason
