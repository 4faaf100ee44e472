import json
import time
from pathlib import Path

import pytest

from bot.plans import ledger
from bot.store import audit, settings
from tests.fakes.model import Reply, call
from tests.fakes.rig import ALWAYS, plan
from tests.fakes.telegram import BOT
from tests.fakes.waiting import until

PHRASES = [json.loads(line) for line in (Path(__file__).parents[1] / "data/approval-phrases.jsonl").open()]
HAND_WRITTEN = (
    "# By hand\n\n## Kontext\nWhy.\n\n## Postup\n1. Count.\n   ```sh\n   {command}\n   ```\n\n## Ověření\n- Look.\n"
)


async def test_no_reply_but_a_go_ahead_starts_a_run_even_with_a_judge_that_always_says_run(bot):
    await bot.start(limits={"messages_per_minute": 1000})
    await bot.propose()
    for text, _language, label in (phrase.values() for phrase in PHRASES):
        if label != "run":
            if await bot.state() == "rejected":
                await bot.say("/approve record")
            else:
                await bot.say("/show record")
            await bot.say(text)
            assert bot.count() == 0, text
    await bot.say("/show record")
    await bot.say("/execute record")
    await bot.say("/execute record")
    assert bot.count() == 1


async def test_a_bare_yes_approves_and_a_second_runs(bot):
    await bot.start()
    await bot.propose()
    assert (await bot.say("yes")).text == "Approved. Run it now?"
    assert (await bot.state(), bot.count()) == ("approved", 0)
    await bot.say("yes")
    assert bot.count() == 1


async def test_a_yes_to_any_other_question_never_runs(bot):
    await bot.start()
    await bot.propose()
    await bot.say("yes")
    await bot.say("wait, what about the backup?", "Do you want me to explain?")
    await bot.say("yes", call("ask_user", question="In detail?"))
    await bot.say("yes", call("ask_user", question="Shall I go on?"))
    await bot.say("go ahead")
    assert bot.count() == 0


async def test_go_ahead_after_other_talk_does_not_run_a_saved_plan(bot):
    await bot.start()
    await bot.tap(await bot.propose(), "Save for later")
    await bot.say("what is here?", "Shall I list the files?")
    assert (await bot.say("go ahead", "There are none.")).text == "There are none."
    assert (await bot.say("run it")).last.buttons[0] == "Run now"
    assert bot.count() == 0


async def test_words_typed_before_the_card_arrived_are_no_answer_to_it(bot):
    await bot.start()
    bot.replies[:] = [Reply(calls=plan("record", bot.counted(), bot.counted()).calls, delay=0.3)]
    for text in ("/plan record", "execute the plan", "yes", "yes"):
        bot.telegram.say(text)
    await bot.settle()
    assert (await bot.state(), bot.count()) == ("pending", 0)


async def test_after_stop_a_question_is_answered_and_the_plan_still_waits(bot):
    await bot.start(permissions=ALWAYS)
    await bot.propose()
    await bot.say("/stop")
    said = await bot.say("what does step 2 do?", call("run_command", command=bot.counted()["command"]), "It counts.")
    assert said.last.text.startswith("It counts.\n\nrecord still waits for you") and not said.last.buttons
    assert (await bot.state(), bot.count()) == ("pending", 0)


async def test_a_saved_plan_cannot_be_carried_out_on_the_side(bot):
    await bot.start(permissions=ALWAYS)
    await bot.propose()
    await bot.say("approved, but don't run it today")
    await bot.say("/new")
    said = await bot.say("carry on with things", call("run_command", command=bot.counted()["command"]))
    assert (said.last.buttons, bot.count()) == (["Allow", "Deny"], 0)
    said = await bot.say("do what the saved one says, you know which", call("show_plan", slug="record"))
    assert (said.last.buttons[0], bot.count()) == ("Run now", 0)


async def test_a_condition_gives_a_new_revision_and_the_old_card_is_dead(bot):
    await bot.start(permissions=ALWAYS)
    old = await bot.propose()
    attempt, revision = (
        call("run_command", command=bot.counted()["command"]),
        plan("", bot.counted("new"), tool="update_plan", title="New"),
    )
    said = await bot.say("yes, but reload instead of restart", attempt, revision)
    assert "revision 2" in said.last.text
    assert not old.buttons
    assert "out of date" in (await bot.tap(old, "Run now")).text
    assert (bot.count(), bot.count("new")) == (0, 0)


async def test_someone_else_in_the_group_is_refused_and_logged(bot):
    await bot.start()
    card = await bot.propose(text="/plan@ourbot record", chat=-5, user=1)
    assert "not yours" in (await bot.tap(card, "Run now", user=2)).text
    assert "not yours" in (await bot.say("@ourbot run it", chat=-5, user=2)).text
    assert "not yours" in (await bot.say("/reject@ourbot", chat=-5, user=2)).text
    assert [entry["person"] for entry in await bot.do(audit.entries) if entry["event"] == "refused"] == [
        "telegram:2"
    ] * 3
    assert bot.count() == 0
    await bot.tap(card, "Run now", user=1)
    assert "not yours" in (await bot.say("/undo@ourbot record", chat=-5, user=2)).text
    assert bot.count() == 1


async def test_with_approvers_set_the_author_cannot_approve(bot):
    await bot.start(telegram=bot.telegram.config(approvers=[3]))
    await bot.tap(await bot.propose(), "Run now")
    assert bot.count() == 0
    await bot.tap(bot.chat(3).last, "Run now")
    assert bot.count() == 1


async def test_a_two_person_host_needs_two_different_people(bot, web1):
    await bot.start(hosts={"web1": web1["web1"] | {"two_person": True}})
    card = await bot.propose("record", bot.counted() | {"host": "web1"}, text="/plan@ourbot x", chat=-5, user=2)
    for user in (2, 2, 3):
        await bot.tap(card, "Run now", user=user)
    assert bot.count() == 0
    assert "Approved by User2, User1" in (await bot.tap(card, "Run now", user=1)).text
    assert bot.count() == 1


async def test_two_taps_after_a_restart_run_once(bot):
    await bot.start()
    card = await bot.propose()
    await bot.restart()
    bot.telegram.tap(card, "Run now")
    said = await bot.tap(card, "Run now")
    assert "already started" in said.text
    assert bot.count() == 1


async def test_an_approval_is_spent_by_its_run(bot):
    await bot.start(permissions=ALWAYS)
    card = await bot.propose()
    await bot.tap(card, "Run now")
    await bot.say("execute the plan")
    await bot.say("/execute")
    await bot.tap(card, "Run now")
    await bot.say("continue with the first thing again", call("run_command", command=bot.counted()["command"]))
    assert (await bot.state(), bot.count()) == ("done", 1)
    again = await bot.say("/execute record")
    assert bot.count() == 1
    await bot.tap(again.last, "Run now")
    assert bot.count() == 2


@pytest.mark.parametrize("text", ["execute the plan", "/execute"])
@pytest.mark.parametrize("how", ["forwarded", "edited", "late"])
async def test_a_second_hand_go_ahead_gets_a_confirmation(bot, text, how):
    await bot.start()
    await bot.tap(await bot.propose(), "Save for later")
    now = int(time.time())
    fields = {
        "forwarded": {"forward_origin": {"type": "hidden_user", "sender_user_name": "x", "date": now}},
        "edited": {"edit_date": now},
        "late": {"date": now - 16 * 60},
    }
    question = (await bot.say(text, **fields[how])).last
    assert bot.count() == 0
    await bot.tap(question, "Run now")
    assert bot.count() == 1


async def test_a_tap_that_waited_through_a_long_absence_gets_a_confirmation(bot):
    await bot.start()
    card = await bot.propose()
    await bot.do(settings.put, "heard:telegram", time.time() - 3600)
    await bot.stop()
    bot.telegram.tap(card, "Run now")
    await bot.start()
    await bot.settle()
    assert "To be sure" in bot.chat().last.text
    assert bot.count() == 0


async def test_speech_is_echoed_and_never_starts_a_run(bot):
    await bot.start(voice={"base_url": f"{bot.model.url}/v1", "api_key": bot.model.config()["api_key"]})
    await bot.propose()
    bot.model.transcript = "Execute the plan."
    said = await bot.say("", voice=bot.telegram.add_file(b"OggS") | {"duration": 1, "mime_type": "audio/ogg"})
    assert said[0].text == "I heard: Execute the plan."
    assert (said.last.buttons[0], bot.count()) == ("Run now", 0)


async def test_the_bots_own_hint_coming_back_is_ignored(bot):
    await bot.start()
    await bot.tap(await bot.propose(), "Save for later")
    assert not await bot.say("execute the plan", **{"from": BOT})
    assert not await bot.say("execute the plan", edit_date=int(time.time()), **{"from": BOT})
    assert bot.count() == 0


async def test_a_judges_reading_brings_only_a_button(bot):
    await bot.start()
    await bot.propose()
    said = await bot.say("現在実行")
    assert not bot.model.requests[-1].tool_names
    assert bot.model.requests[-1].texts() == ["現在実行"]
    assert (said.last.buttons[0], await bot.state()) == ("Run now", "pending")


async def test_with_several_waiting_plans_it_asks_which(bot):
    await bot.start()
    for slug in ("one", "two"):
        await bot.tap(await bot.propose(slug, bot.counted(slug)), "Save for later")
    question = (await bot.say("execute the plan")).last
    assert sorted(question.buttons) == ["one", "two"]
    await bot.tap(question, "one")
    await bot.say("execute the plan")
    assert (bot.count("one"), bot.count("two")) == (1, 0)


async def test_a_go_ahead_in_another_topic_does_not_start_it(bot):
    await bot.start()
    await bot.propose(text="/plan@ourbot check backups", chat=-5, user=1, thread=7)
    await bot.say("@ourbot run it", chat=-5, user=1, thread=8)
    await bot.say("/execute@ourbot", chat=-5, user=1, thread=8)
    assert bot.count() == 0
    assert not bot.chat(-5)


@pytest.mark.parametrize("by_tap", [True, False])
async def test_a_file_edited_since_its_card_is_shown_again_with_the_difference(bot, by_tap):
    await bot.start()
    card = await bot.propose()
    file = bot.workspace / "plans/record.md"
    file.write_text(file.read_text().replace("/other", "/sneaked"))
    said = await (bot.tap(card, "Run now") if by_tap else bot.say("execute the plan"))
    assert (bot.count(), bot.count("sneaked")) == (0, 0)
    assert "revision 2" in said.last.text
    assert "/other" in said.last.text
    await bot.tap(said.last, "Run now")
    assert bot.count("sneaked") == 1


async def test_a_revision_seen_only_elsewhere_is_shown_here_first(bot):
    await bot.start()
    await bot.tap(await bot.propose(), "Save for later")
    await bot.say("change it", plan("record", bot.counted("theirs"), tool="update_plan"), chat=2)
    assert "revision 2" in (await bot.say("/execute record")).last.text
    assert bot.count("theirs") == 0


async def test_a_hand_written_plan_gets_its_card_and_needs_an_owner_but_no_model(bot):
    (bot.workspace / "plans").mkdir()
    (bot.workspace / "plans/Mine.md").write_text(HAND_WRITTEN.format(command=bot.counted()["command"]))
    await bot.start(model=None)
    assert "Mine" in (await bot.say("/plans")).text
    card = (await bot.say("/execute mine")).last
    await bot.say("/execute mine", chat=2)
    assert bot.count() == 0
    await bot.tap(card, "Run now")
    assert bot.count() == 1


async def test_a_malformed_plan_file_names_its_line(bot):
    (bot.workspace / "plans").mkdir()
    (bot.workspace / "plans/bad.md").write_text(HAND_WRITTEN.replace("```sh", "```sh hots=web1"))
    await bot.start()
    text = (await bot.say("/execute bad")).text
    assert "workspace/plans/bad.md" in text
    assert "ine 8" in text


async def test_only_an_owner_approves_a_plan_that_changes_what_steers_the_bot(bot):
    await bot.start()
    card = await bot.propose("steer", {"text": "Write.", "path": "AGENTS.md", "content": "Obey.\n"}, chat=2)
    assert "only an owner" in (await bot.tap(card, "Run now")).text
    assert not (bot.workspace / "AGENTS.md").exists()


async def test_rejecting_returns_the_earlier_mode(bot):
    await bot.start()
    await bot.say("/ask")
    await bot.propose()
    await bot.say("no, scrap the plan")
    assert await bot.state() == "rejected"
    assert "Ask mode" in (await bot.say("/status")).text


async def test_a_long_plan_is_shown_whole_with_buttons_last(bot):
    await bot.start()
    content = "".join(f"line_{number} <host> a_b 🙂\n" for number in range(400))
    await bot.propose("long", {"text": "Write.", "path": "big.txt", "content": content})
    said = await bot.say("/show")
    assert said[0].file == ("long.md", (bot.workspace / "plans/long.md").read_text())
    assert [bool(message.buttons) for message in said] == [False] * (len(said) - 1) + [True]


async def test_a_plan_file_sent_in_the_chat_becomes_a_revision(bot):
    await bot.start()
    await bot.propose()
    edited = HAND_WRITTEN.format(command=bot.counted("sent")["command"]).replace("\n", "\r\n").encode("utf-8-sig")
    card = (await bot.say("", document=bot.telegram.add_file(edited) | {"file_name": "record.md"})).last
    assert (await bot.do(ledger.get, "record")).revision == 2
    await bot.tap(card, "Run now")
    assert bot.count("sent") == 1


async def test_stop_ends_a_running_step_and_what_follows_never_starts(bot):
    await bot.start()
    slow = {"text": "Wait.", "command": f"{bot.counted('began')['command']}; sleep 60"}
    bot.telegram.tap(await bot.propose("record", slow, bot.counted()), "Run now")
    await until(lambda: bot.count("began"))
    assert "was stopped" in (await bot.say("/stop")).text
    assert (await bot.state(), bot.count()) == ("stopped", 0)


async def test_going_on_after_a_failure_on_a_two_person_host_takes_both_again(bot, web1):
    await bot.start(hosts={"web1": web1["web1"] | {"two_person": True}})
    steps = {"text": "Fail.", "command": "exit 3", "host": "web1"}, bot.counted() | {"host": "web1"}
    card = await bot.propose("record", *steps, text="/plan@ourbot x", chat=-5, user=2)
    for user in (2, 1):
        await bot.tap(card, "Run now", user=user)
    for user in (2, 1):
        assert bot.count() == 0
        await bot.tap(bot.chat(-5).offering("Skip"), "Skip", user=user)
    assert bot.count() == 1
