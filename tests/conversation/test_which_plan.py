"""A go-ahead counts only for the plan, the text and the time that the person meant."""

import copy
import time
from datetime import datetime, timedelta

import pytest

from tests.fakes.model import call
from tests.fakes.rig import plan
from tests.fakes.waiting import until

FILE = "# By hand\n\n## Kontext\nWhy.\n\n## Postup\n1. Do.\n   ```{fence}\n   {body}\n   ```\n\n## Ověření\n- Look.\n"


@pytest.mark.parametrize("words", ["yes, do it", "go ahead"])
async def test_yes_to_the_models_own_question_after_a_card_never_runs(bot, words):
    await bot.start()
    await bot.propose()
    await bot.say("yes, but reload instead of restart", "Shall I change step 2 to a reload?")
    await bot.say(words)
    assert bot.count() == 0


async def test_yes_to_a_time_confirmation_does_not_run_now(bot):
    await bot.start()
    await bot.propose()
    bot.side_replies[:] = [f"{datetime.now() + timedelta(days=2):%Y-%m-%d}T02:00"]
    assert "Schedule" in (await bot.say("run it tonight at 2")).last.buttons
    await bot.say("yes, do it")
    assert bot.count() == 0


async def test_run_it_in_reply_to_one_card_never_runs_another(bot):
    await bot.start()
    first = await bot.propose("fix-one", bot.counted("one"))
    await bot.propose("fix-two", bot.counted("two"))
    await bot.say("run it", reply_to_message=bot.telegram.wire(first))
    assert bot.count("two") == 0


async def test_approving_by_name_never_approves_another(bot):
    await bot.start()
    await bot.propose("fix-one", bot.counted("one"))
    await bot.propose("fix-two", bot.counted("two"))
    await bot.say("approve fix-one")
    await bot.say("yes")
    assert bot.count("two") == 0


async def test_execute_the_plan_while_planning_another_never_runs_an_old_one(bot):
    await bot.start()
    await bot.tap(await bot.propose(), "Save for later")
    await bot.say("/plan rotate the logs", "The plan: 1. add a logrotate file. 2. test it.")
    await bot.say("execute the plan")
    assert bot.count() == 0


async def test_a_late_save_is_not_answered_with_run_now(bot):
    await bot.start()
    await bot.propose()
    said = await bot.say("approved, but not now", date=int(time.time()) - 16 * 60)
    assert "now?" not in said.text


async def test_a_revision_by_someone_else_is_shown_to_the_approver_first(bot):
    await bot.start()
    await bot.tap(await bot.propose(text="/plan@ourbot x", chat=-5, user=1), "Save for later", user=1)
    await bot.say("change it", plan("record", bot.counted("theirs"), tool="update_plan"), chat=2)
    await bot.say("/execute record")
    assert bot.count("theirs") == 0


async def test_the_asker_stays_the_author_when_a_colleague_answers_a_question(bot):
    await bot.start()
    asked = await bot.say("/plan@ourbot x", call("ask_user", question="Which?", choices=["a", "b"]), chat=-5, user=1)
    card = (await bot.tap(asked.last, "a", plan("record", bot.counted()), user=2)).last
    said = await bot.tap(card, "Run now", user=1)
    assert bot.count() == 1, said.text


async def test_a_caption_on_a_plan_file_is_not_dropped(bot):
    await bot.start()
    file = bot.telegram.add_file(FILE.format(fence="sh", body="true").encode()) | {"file_name": "mine.md"}
    await bot.say("", document=file, caption="is this safe to run on a Friday?")
    assert "Friday" in bot.model_saw()


async def test_a_bare_yes_to_a_time_schedules_and_saving_calls_that_off(bot):
    await bot.start()
    await bot.propose()
    bot.side_replies[:] = [f"{datetime.now() + timedelta(days=2):%Y-%m-%d}T02:00"]
    await bot.say("run it tonight at 2")
    assert "will run on" in (await bot.say("yes")).text
    assert "will not run by itself" in (await bot.say("approved, but don't run it today")).text
    assert ((await bot.say("/scheduled")).text, bot.count()) == ("No run is scheduled.", 0)


async def test_cancel_during_a_run_rejects_no_other_plan_and_stop_reaches_it_from_another_chat(bot):
    await bot.start()
    await bot.tap(await bot.propose("older", bot.counted("old")), "Save for later")
    slow = {"text": "Wait.", "command": f"{bot.counted('began')['command']}; sleep 60"}
    bot.telegram.tap(await bot.propose("record", slow, bot.counted()), "Run now")
    await until(lambda: bot.count("began"))
    for text, chat, answer in (
        ("cancel", 1, "/stop to end"),
        ("/stop", 2, "another conversation"),
        ("/stop record", 2, "not yours"),
    ):
        bot.telegram.say(text, chat=chat)
        await until(lambda chat=chat, answer=answer: answer in bot.chat(chat).text)
    await bot.say("/stop@ourbot record", chat=-5, user=1)
    assert (await bot.state("older"), await bot.state()) == ("approved", "stopped")


async def test_go_ahead_as_the_answer_to_a_bare_plan_command_never_runs(bot):
    await bot.start()
    await bot.propose()
    await bot.say("/plan")
    await bot.say("go ahead", "With what?")
    assert (bot.count(), bot.chat().last.text) == (0, "With what?")


async def test_a_button_counts_only_in_the_chat_that_got_it(bot):
    await bot.start()
    card = copy.copy(await bot.propose())
    card.chat = -5
    await bot.tap(card, "Run now", user=1)
    assert bot.count() == 0


async def test_a_rejected_plans_card_stays_dead_when_the_plan_is_shown_again(bot):
    await bot.start()
    card = await bot.propose()
    await bot.tap(card, "Reject")
    await bot.tap((await bot.say("/execute record")).last, "Save for later")
    assert "out of date" in (await bot.tap(card, "Run now")).text
    assert bot.count() == 0


async def test_a_tap_on_an_old_card_never_runs_the_text_of_a_newer_one(bot):
    await bot.start()
    old = await bot.propose()
    await bot.tap(old, "Save for later")
    await bot.say("change it", plan("record", bot.counted("new"), tool="update_plan"))
    assert "revision 2" in bot.chat().last.text
    await bot.tap(old, "Run now")
    assert (bot.count(), bot.count("new")) == (0, 0)
