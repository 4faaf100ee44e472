import pytest

from bot.plans.format.parse import parse
from bot.plans.format.plan import Edit, Write
from tests.fakes.rig import plan


async def test_create_plan_takes_each_attribute_as_a_field(bot):
    await bot.start()
    (bot.workspace / "run.sh").write_bytes(b"#!/bin/sh\r\nls\r\n")
    steps = [
        {"text": "A", "path": "new", "content": "x\r\n", "mode": "0640", "owner": "shop:shop", "eol": "lf"},
        {"text": "B", "path": "run.sh", "old": "ls", "new": "ls", "eol": "lf", "mode": 755},
        {"text": "C", "command": "rm -r cache", "undo": "none", "strict": "no"},
        {"text": "D", "command": "true", "undo": "true", "undo_strict": False, "reload": True},
    ]
    await bot.say("/plan it", plan("all", *steps, checks=[{"text": "E", "command": "true", "strict": False}]))
    filed = parse((bot.workspace / "plans/all.md").read_text())
    written, edited, removed, reloaded = filed.steps
    assert written.action == Write("new", "x\n", "lf", 0o640, "shop:shop")
    assert edited.action == Edit("run.sh", "ls", "ls", "lf", 0o755)
    assert (removed.undo, removed.no_undo, removed.strict) == ("", True, False)
    assert (reloaded.strict, reloaded.undo_strict, reloaded.reload) == (True, False, True)
    assert not filed.checks[0].strict
    assert len(bot.model.requests) == 1


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ({"path": "x", "content": "", "mode": "999"}, "such as 0640"),
        ({"path": "x", "content": "", "owner": "a;id"}, "such as shop"),
        ({"command": "true", "eol": "lf"}, "eol goes with path"),
        ({"command": "true", "reload": True, "undo": "none"}, "excludes undo"),
    ],
)
async def test_a_wrong_field_goes_back_to_the_model(bot, step, error):
    await bot.start()
    await bot.say("/plan it", plan("wrong", {"text": "A", **step}), "I give up.")
    assert error in bot.last_results[0]
    assert not (bot.workspace / "plans/wrong.md").exists()


@pytest.mark.parametrize("count", [1, 8])
async def test_a_hand_written_plans_findings_all_come_before_its_buttons(bot, count):
    await bot.start()
    steps = "".join(f"1. Go.\n```sh\ncd /srv/{number}\n```\n" for number in range(count))
    (bot.workspace / "plans").mkdir(exist_ok=True)
    (bot.workspace / "plans/mine.md").write_text(f"# Mine\n## Steps\n{steps}")
    said = await bot.say("/execute mine")
    assert all(f"cd /srv/{number} ends with this step" in said.text for number in range(count))
    assert said.last.buttons


async def test_the_model_is_told_that_steps_share_no_shell(bot):
    await bot.start()
    steps = {"text": "A", "command": "OLD=/srv/shop"}, {"text": "B", "command": "ls $OLD/cache"}
    await bot.say("/plan it", plan("session", *steps), "I give up.")
    assert "Step 2: relies on $OLD" in bot.last_results[0]
