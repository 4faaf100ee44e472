"""A runbook that doesn't parse can be turned into a plan by the model."""

import pytest

from tests.fakes.rig import plan

SECRET = "correct-horse-battery"
RUNBOOK = f"Restarting the shop\n\nLog in with {SECRET}, then:\n\n$ systemctl stop shop\n$ systemctl start shop\n"
BUTTON = "Turn it into a plan"


async def send(bot, name, text=RUNBOOK, **fields):
    return await bot.say("", document=bot.telegram.add_file(text.encode()) | {"file_name": name}, **fields)


@pytest.mark.parametrize("name", ["shop.md", "SHOP.TXT"])
async def test_a_sent_runbook_is_converted_on_one_tap_into_an_ordinary_card(bot, name):
    await bot.start(secrets={"db": SECRET})
    (offer,) = await send(bot, name)
    assert (list(offer.buttons), "Line 1" in offer.text, bot.model.requests) == ([BUTTON], True, [])
    card = (await bot.tap(offer, BUTTON, plan("shop", bot.counted(), bot.counted("other")))).last
    request = bot.model.requests[0]
    assert "# Plan mode" in request.system and "$ systemctl stop shop" in request.last_user
    assert SECRET not in bot.model_saw() and bot.count() == 0
    await bot.tap(card, "Run now")
    assert bot.count() == 1


async def test_a_file_with_a_plans_name_becomes_its_revision(bot):
    await bot.start()
    await bot.propose()
    offer = (await send(bot, "record.md")).last
    said = await bot.tap(offer, BUTTON, plan("record", bot.counted("a"), bot.counted("b"), tool="update_plan"))
    assert "revision 2" in said.text


@pytest.mark.parametrize(
    ("name", "text", "fields"),
    [("shop.md", RUNBOOK, {"caption": "is it safe?"}), ("log.txt", "10:02 systemctl died\n10:03 again\n", {})],
)
async def test_a_captioned_file_and_a_log_go_to_the_model(bot, name, text, fields):
    await bot.start()
    assert not (await send(bot, name, text, **fields)).last.buttons
    assert "systemctl" in bot.model_saw()
