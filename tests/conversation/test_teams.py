"""Who is asked, and who hears what."""

import pytest

from tests.fakes.model import call
from tests.fakes.rig import Said, plan
from tests.fakes.slack import FakeSlack

FAIL = {"text": "Fail.", "command": "echo 'no room' >&2; false"}


async def test_the_second_approver_is_asked_and_the_first_hears_of_the_failure(bot, web1):
    await bot.start(hosts={"web1": web1["web1"] | {"two_person": True}}, telegram=bot.telegram.config(approvers=[1, 2]))
    await bot.say("/status", chat=2)
    card = await bot.propose("record", FAIL | {"host": "web1"})
    assert "on its way to User2" in (await bot.tap(card, "Run now")).text
    await bot.tap(card, "Run now")
    (theirs,) = [message for message in bot.chat(2) if message.buttons]
    assert theirs.text.startswith("User1 has approved this plan") and not bot.chat(3)
    assert "Approved by User1, User2" in (await bot.tap(theirs, "Run now")).text
    assert "failed" in bot.chat().last.text and "no room" in bot.chat().last.text


@pytest.mark.parametrize(
    ("button", "heard"),
    [("Reject", "User2 has rejected"), ("Save for later", "User2 has approved"), ("Run now", "is done")],
)
async def test_an_author_who_may_not_approve_hears_what_the_approver_did(bot, button, heard):
    await bot.start(telegram=bot.telegram.config(approvers=[2]))
    assert "never wrote to me" in (await bot.tap(await bot.propose(), "Run now")).text
    assert bot.count() == 0 and bot.chat(2).last.text.startswith("User1 asks you")
    await bot.tap(bot.chat(2).last, button)
    assert heard in bot.chat().last.text


async def test_a_group_hears_of_a_run_from_a_private_chat_and_who_revised_its_plan(bot):
    await bot.start()
    await bot.propose(text="/plan@ourbot x", chat=-5, user=1)
    revised = plan("record", bot.counted(), tool="update_plan")
    assert "(revision 2, User2)" in (await bot.say("@ourbot remove step 2", revised, chat=-5, user=2)).last.text
    await bot.tap((await bot.say("/execute record")).last, "Run now")
    assert "record (revision 2) is done" in bot.chat(-5).last.text


async def test_in_slack_a_word_to_a_colleague_is_left_alone_and_a_bare_help_is_a_command(bot):
    async with FakeSlack("socket") as slack:
        slack.users |= {"U1": ("Bob", "en-US"), "U2": ("Alice Novak", "en-US")}
        await bot.start(telegram=None, slack=slack.config(allow=["U1", "U2"]))
        thread = await slack.say("how full is the disk?", chat="C1", mention=True)
        for text in ("Alice, are you fine with this?", "is that ok, Alice?", "Actually, look at web2", "help"):
            await bot.settle()
            await slack.say(text, chat="C1", thread=thread)
        await bot.settle()
        heard = [request.last_user.splitlines()[-1] for request in bot.model.requests]
        assert heard == ["how full is the disk?", "Actually, look at web2"]
        assert "@planbot execute" in Said(slack.messages("C1", thread)).last.text
        await bot.stop()


@pytest.mark.parametrize("words", ["go ahead", "execute the plan"])
async def test_a_colleagues_card_takes_over_neither_a_go_ahead_nor_a_revision(bot, words):
    await bot.start(telegram=bot.telegram.config(allow=["*"], approvers=[2]))
    await bot.propose("mine", bot.counted("a"), chat=2)
    await bot.tap(await bot.propose("theirs", bot.counted("b")), "Run now")
    assert (await bot.say(words, chat=2)).last.buttons and bot.count("a") == bot.count("b") == 0
    revised = call("update_plan", title="Mine", context="Why.", steps=[bot.counted("c")], verification=[])
    assert "mine.md" in (await bot.say("remove step 2", revised, chat=2)).last.text


async def test_the_approver_is_told_the_time_that_the_author_wants(bot):
    await bot.start(telegram=bot.telegram.config(approvers=[2]))
    await bot.propose()
    await bot.say("yeah send it, nobody is online anyway, cheers")
    assert not bot.chat(2)
    await bot.say("/execute record in 5 hours")
    assert "would like it to run on" in bot.chat(2).last.text
    assert "will run on" in (await bot.tap(bot.chat(2).last, "Schedule")).text and bot.count() == 0


async def test_the_author_hears_of_a_run_that_could_not_start(bot):
    await bot.start(telegram=bot.telegram.config(approvers=[2]), secrets={"db": "hunter2hunter2"})
    await bot.tap(await bot.propose("record", {"text": "Use it.", "command": "test -n {{secret:db}}"}), "Run now")
    await bot.restart(telegram=bot.telegram.config(approvers=[2]))
    await bot.tap(bot.chat(2).last, "Run now")
    assert "was not started" in bot.chat().last.text
