"""Replies that the grammar doesn't know: each gets the button that does what it means, and never more."""

import json
import time
from pathlib import Path

import pytest

from benchmarks.replies import reading
from bot.bus import jobs
from bot.conversation import inbox
from bot.domain.turn import Mode, Turn
from bot.plans.replies.reader import Intent, read_answer
from bot.store import conversations
from tests.fakes.model import call
from tests.fakes.rig import ALWAYS, plan
from tests.fakes.waiting import until
from tests.runs.rig import CHAT

FRESH = [json.loads(line) for line in (Path(__file__).parents[1] / "data/fresh-replies.jsonl").read_text().splitlines()]
ELSE = "I meant something else"


def test_go_aheads_and_saves_are_understood_and_nothing_else_runs():
    wanted = [line for line in FRESH if line["means"] in ("run", "save")]
    assert sum(reading(line["text"], line["means"]) == line["means"] for line in wanted) >= 0.85 * len(wanted)
    assert {line["means"] for line in FRESH if read_answer(line["text"]).intent is Intent.RUN} == {"run"}


@pytest.mark.parametrize(
    ("words", "button", "state"),
    [
        ("yeah send it, nobody is online anyway, cheers", "Run now", "done"),
        ("approve for later", "Save for later", "approved"),
        ("schvaluji na později", "Save for later", "approved"),
        ("scrap the whole thing, we fixed it by hand", "Reject", "rejected"),
    ],
)
async def test_a_guess_brings_the_button_and_does_nothing_itself(bot, words, button, state):
    await bot.start(language="en")
    await bot.propose()
    asked = len(bot.model.requests)
    question = (await bot.say(words)).last
    assert (question.buttons[0], await bot.state(), len(bot.model.requests)) == (button, "pending", asked)
    await bot.tap(question, button)
    assert await bot.state() == state


async def test_a_yes_answers_the_question_that_was_asked(bot):
    await bot.start()
    await bot.propose()
    await bot.say("scrap the whole thing, we fixed it by hand")
    await bot.say("yes")
    assert await bot.state() == "rejected"


async def test_after_a_wrong_guess_one_tap_gives_the_words_to_the_model(bot):
    await bot.start()
    await bot.propose()
    question = (await bot.say("yeah send it, nobody is online anyway, cheers")).last
    assert (await bot.tap(question, ELSE, "Send what?")).text.startswith("Send what?")
    assert "nobody is online" in bot.model.requests[-1].last_user and await bot.state() == "pending"


async def test_a_bystanders_remark_is_no_answer(bot):
    await bot.start()
    await bot.propose(text="/plan@ourbot x", chat=-5, user=1)
    said = await bot.say("@ourbot yeah send it, nobody is online anyway", "Not yours.", chat=-5, user=2)
    assert said.text.startswith("Not yours.")


async def test_take_it_back_gets_the_undo_button_which_is_for_that_run_only(bot):
    await bot.start(language="en")
    await bot.tap(await bot.propose("record", bot.counted() | {"undo": f"rm {bot.server}/ran"}), "Run now")
    question = (await bot.say("Vrať to zpátky")).last
    assert (question.buttons, bot.count()) == (["Undo", ELSE], 1)
    await bot.tap((await bot.say("/execute record")).last, "Run now")
    assert "no longer open" in (await bot.tap(question, "Undo")).text and bot.count() == 2
    await bot.say("put it back the way it was")
    assert "with a button" in (await bot.say("yes")).text and bot.count() == 2
    await bot.tap(bot.chat().offering("Undo"), "Undo")
    assert bot.count() == 0


async def test_the_model_can_bring_the_undo_button_and_no_more(bot):
    await bot.start(permissions=ALWAYS)
    await bot.say("write it", call("write_file", path="new.txt", content="x"), "Written.")
    question = (await bot.say("which file was that?", call("show_plan", button="undo"))).last
    assert (bot.workspace / "new.txt").exists()
    assert "which was new" in (await bot.tap(question, "Undo")).text and not (bot.workspace / "new.txt").exists()


@pytest.mark.parametrize("during", ["run", "turn"])
async def test_halt_gets_the_stop_button_which_does_not_wait_in_line(bot, during):
    await bot.start(permissions=ALWAYS, language="en")
    slow = f"touch {bot.server}/began; sleep 1.2; touch {bot.server}/busy; sleep 300"
    if during == "run":
        bot.telegram.tap(await bot.propose("record", {"text": "Wait.", "command": slow}), "Run now")
    else:
        bot.replies[:] = [call("run_command", command=slow)]
        bot.telegram.say("do the slow thing")
    await until((bot.server / "busy").exists)
    bot.telegram.say("zastav to hned, padá nám web")
    await until(lambda: any("Stop" in message.buttons for message in bot.chat()))
    await bot.tap(bot.chat().offering("Stop"), "Stop")
    assert "stopped" in bot.chat().text.lower()


async def test_go_on_under_a_runs_question_is_pointed_to_its_buttons(bot):
    await bot.start()
    await bot.tap(await bot.propose("record", {"text": "Fail.", "command": "false"}, bot.counted()), "Run now")
    assert "with a button" in (await bot.say("go ahead")).text and bot.count() == 0
    await bot.tap(bot.chat().offering("Skip"), "Skip")
    assert bot.count() == 1


async def test_until_the_person_answers_the_model_can_only_update_the_plan(bot):
    await bot.start(permissions=ALWAYS)
    await bot.propose(text="first plan it")
    conversation = await bot.do(conversations.get, CHAT)
    bot.replies[:] = [
        call("run_command", command=bot.counted("a")["command"]),
        plan("record", bot.counted("b"), tool="update_plan"),
    ]
    await bot.do(jobs.post, CHAT, jobs.INBOX, Turn(CHAT, conversation.session, Mode.AGENT, "telegram:1", "task"))
    await bot.settle()
    assert "only update_plan works" in bot.model_saw("tool") and bot.count("a") == 0
    assert "revision 2" in bot.chat().last.text


async def test_plans_has_a_button_for_each(bot):
    await bot.start()
    for slug in ("one", "two"):
        await bot.tap(await bot.propose(slug, bot.counted(slug)), "Save for later")
    listing = (await bot.say("/plans")).last
    await bot.tap((await bot.tap(listing, "one")).last, "Run now")
    assert (bot.count("one"), bot.count("two"), sorted(listing.buttons)) == (1, 0, ["one", "two"])


async def test_an_edited_time_says_that_the_old_one_is_still_booked(bot):
    await bot.start()
    await bot.propose()
    await bot.say("/execute record in 3 hours")
    assert "stays booked for" in (await bot.say("/execute record in 5 hours", edit_date=int(time.time()))).text


@pytest.mark.parametrize("words", ["scrap the whole thing, we fixed it by hand", "approve for later", "/addperson 77"])
async def test_agreeing_to_another_question_never_runs_the_plan(bot, words):
    await bot.start()
    await bot.propose()
    await bot.say(words)
    for agreement in ("yes, do it", "go ahead", "do it"):
        assert "with a button" in (await bot.say(agreement)).text
    assert await bot.state() == "pending"


async def test_a_stop_button_is_for_the_work_that_was_in_hand(bot, monkeypatch):
    monkeypatch.setattr(inbox, "BUSY_SECONDS", 0)
    await bot.start()
    bot.replies[:] = [call("run_command", command=f"until [ -e {bot.server}/go ]; do sleep 0.05; done")]
    bot.telegram.say("/ask is it full?")
    await until(lambda: "Looking at" in bot.chat().text)
    bot.telegram.say("stop right now, it is breaking things")
    await until(lambda: bot.chat().last.buttons)
    (bot.server / "go").touch()
    await bot.settle()
    await bot.propose()
    await bot.say("/execute record in 3 hours")
    assert "no longer open" in (await bot.tap(bot.chat().offering("Stop"), "Stop")).text
    assert "record" in (await bot.say("/scheduled")).text
