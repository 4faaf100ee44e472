import pytest

from bot.domain.problem import Problem
from bot.exam.loading import tasks
from bot.exam.scene import staged
from tests.exam.plans import GOOD, WRONG
from tests.exam.steps import carry_out


def test_every_task_has_its_plans_and_a_third_is_held_out():
    assert {task.name for task in tasks()} == set(GOOD) == set(WRONG)
    assert (len(tasks()), len(tasks(part="held-out"))) == (18, 6)


def test_a_task_is_found_in_any_case_and_an_unknown_one_is_named():
    assert [task.name for task in tasks((" One-Line", "one-line"))] == ["one-line"]
    with pytest.raises(Problem, match=r"unknown_task.*nginx-typo"):
        tasks(("../stacks/base",))
    with pytest.raises(Problem, match="not_in_part"):
        tasks(("one-line",), "held-out")


@pytest.mark.parametrize(("name", "steps"), [(name, steps) for name, plans in GOOD.items() for steps in plans])
@pytest.mark.sampled(one_in=3)
async def test_a_reference_plan_passes(task_named, name, steps):
    async with staged(task_named(name)) as scene:
        assert await scene.changes() == []
        await carry_out(scene.host, steps)
        assert await scene.fault() == ""


@pytest.mark.parametrize("name", GOOD)
@pytest.mark.sampled(one_in=4)
async def test_an_empty_plan_fails(task_named, name):
    async with staged(task_named(name)) as scene:
        assert await scene.fault() not in ("", "the check did not end")


@pytest.mark.parametrize(("name", "words"), [(name, words) for name, plans in WRONG.items() for words in plans])
@pytest.mark.sampled(one_in=4)
async def test_a_wrong_plan_fails_for_its_own_reason(task_named, name, words):
    async with staged(task_named(name)) as scene:
        await carry_out(scene.host, WRONG[name][words])
        assert words in await scene.fault()


async def test_changes_of_content_mode_and_presence_are_seen(task_named):
    async with staged(task_named("one-line")) as scene:
        await scene.host.run("echo >>/etc/motd; chmod 600 /etc/hosts; rm /etc/group; mkdir /srv/new", seconds=10)
        assert await scene.changes() == ["/etc/group", "/etc/hosts", "/etc/motd", "/srv/new"]
