"""A file in plans/ or runbooks/ that doesn't parse gets the same offer as one that is sent."""

import pytest

from tests.conversation.test_converting import BUTTON, RUNBOOK, SECRET
from tests.fakes.rig import plan


@pytest.mark.parametrize(("folder", "command"), [("plans", "/execute shop"), ("runbooks", "/run shop")])
async def test_a_saved_file_that_does_not_parse_can_be_converted(bot, folder, command):
    (file := bot.workspace / folder / "shop.md").parent.mkdir()
    file.write_text(RUNBOOK)
    await bot.start(secrets={"db": SECRET})
    (offer,) = await bot.say(command)
    tool = "update_plan" if folder == "plans" else "create_plan"
    said = await bot.tap(offer, BUTTON, plan("shop", bot.counted(), bot.counted("other"), tool=tool))
    assert ("with update_plan" in bot.model_saw("user")) == (folder == "plans")
    assert "Run now" in said.last.buttons and "systemctl stop shop" in bot.model_saw()
    assert SECRET not in bot.model_saw() + bot.model.requests[0].system + bot.chat().text
    assert [each.name for each in (bot.workspace / "plans").glob("*.md")] == ["shop.md"]
    assert (file.read_text() == RUNBOOK) == (folder == "runbooks")
