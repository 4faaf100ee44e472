"""Words and deeds that race: nothing here waits for quiet between the two."""

import time

import pytest

from bot.approvals import stops
from bot.bus import jobs
from bot.conversation.inbox import URGENT
from bot.domain.chat import Address, Sender
from bot.domain.work import Received
from tests.conversation.test_schedule import fall_due
from tests.fakes.model import call
from tests.fakes.waiting import until

HERE = Address("telegram", "1")


def held(bot, name):
    """A step that runs until the file `go` is there."""
    return {
        "text": "Wait.",
        "command": f"echo x >> {bot.server}/{name}; until [ -e {bot.server}/go ]; do sleep 0.05; done",
    }


@pytest.mark.parametrize("stop", ["/stop", "/stop record"])
@pytest.mark.parametrize("tap", [True, False])
async def test_a_stop_covers_a_go_ahead_in_the_same_poll_and_no_later_one(bot, stop, tap):
    await bot.start()
    card = await bot.propose()
    bot.telegram.tap(card, "Run now") if tap else bot.telegram.say("/execute record")
    await bot.say(stop)
    assert (bot.count(), await bot.state()) == (0, "pending")
    await bot.say("/execute record")
    assert bot.count() == 1


async def test_a_stop_covers_a_go_ahead_that_was_sent_before_it_and_arrives_after_it(bot):
    await bot.start()
    await bot.propose()
    await bot.say("/stop")
    assert "A stop came after" in (await bot.say("/execute record", date=int(time.time()) - 2)).text
    assert bot.count() == 0


async def test_a_stop_covers_retry_and_undo_in_the_same_poll(bot):
    await bot.start()
    failing = {"text": "Fail.", "command": f"echo x >> {bot.server}/tried; false"}
    said = await bot.tap(
        await bot.propose("record", bot.counted() | {"undo": f"rm {bot.server}/ran"}, failing), "Run now"
    )
    for label in ("Retry", "Undo"):
        bot.telegram.tap(said.offering(label), label)
        await bot.say("/stop record")
    bot.telegram.say("/undo record")
    await bot.say("/stop record")
    assert (bot.count(), bot.count("tried")) == (1, 1)


async def test_the_bare_word_stops_a_run_and_is_otherwise_for_the_model(bot):
    await bot.start()
    assert "Stop what?" in (await bot.say("stop", "Stop what?")).text
    bot.telegram.tap(await bot.propose("record", held(bot, "began"), bot.counted()), "Run now")
    await until((bot.server / "began").exists)
    await bot.say("STOP!")
    assert (await bot.state("record"), bot.count()) == ("stopped", 0)


async def test_a_stop_covers_an_allow_in_the_same_poll(bot):
    await bot.start()
    question = (await bot.say("do it", call("run_command", command=bot.counted()["command"]))).last
    bot.telegram.tap(question, "Allow")
    await bot.say("/stop")
    assert bot.count() == 0


async def test_a_named_stop_leaves_other_plans_running(bot, web1):
    await bot.start(hosts=web1)
    one = await bot.propose("one", held(bot, "one"), bot.counted("after-one"))
    two = await bot.propose("two", held(bot, "two") | {"host": "web1"}, bot.counted("after-two") | {"host": "web1"})
    bot.telegram.tap(one, "Run now")
    bot.telegram.tap(two, "Run now")
    await until(lambda: bot.count("one") and bot.count("two"))
    bot.telegram.say("/stop one")
    await until(lambda: "was stopped" in bot.chat().text)
    (bot.server / "go").touch()
    await bot.settle()
    assert "Stopping one" in bot.chat().text and "Stopping two" not in bot.chat().text
    assert (bot.count("after-one"), bot.count("after-two")) == (0, 1)


@pytest.mark.parametrize(
    "words",
    ["/approve record", "approved, but not now", "/execute record in 3 hours", "/reject record", "/stop record"],
)
async def test_a_run_that_waits_for_its_host_can_be_held_back(bot, words):
    await bot.start()
    first, second = await bot.propose("first", held(bot, "first")), await bot.propose()
    bot.telegram.tap(first, "Run now")
    await until(lambda: bot.count("first"))
    bot.telegram.tap(second, "Run now")
    await until(lambda: "waits until" in bot.chat().text)
    bot.telegram.say(words)
    await until(lambda: "was not started" in bot.chat().text)
    (bot.server / "go").touch()
    await bot.settle()
    assert (bot.count(), await bot.state("first")) == (0, "done")


@pytest.mark.parametrize("words", ["/stop", "/stop record"])
async def test_a_stop_calls_off_a_booked_run_and_says_so(bot, words):
    await bot.start()
    await bot.propose()
    await bot.say("/execute record in 3 hours")
    assert "not yours" in (await bot.say("/stop record", chat=2)).text
    assert "will not run by itself" in (await bot.say(words)).text
    assert "record" not in (await bot.say("/scheduled")).text
    await fall_due(bot, "scheduled_run")
    assert bot.count() == 0


async def test_saving_a_plan_that_has_run_does_not_say_that_nothing_has(bot):
    await bot.start()
    await bot.tap(await bot.propose(), "Run now")
    said = await bot.tap((await bot.say("/execute record")).last, "Save for later")
    assert "has not run again" in said.text and "nothing has run" not in said.text


async def test_a_stop_covers_an_allow_sent_before_it_and_not_yet_handled(bot):
    await bot.start()
    await bot.say("do it", call("run_command", command=bot.counted()["command"]))
    await bot.do(stops.note, HERE, "", time.time(), time.time())
    await bot.say("yes", date=int(time.time()) - 1)
    assert bot.count() == 0


async def test_a_stop_counts_from_its_arrival_however_long_its_lane_takes(bot):
    await bot.start()
    await bot.propose()
    ahead = Received("ahead", HERE, Sender("telegram", "1"), time.time(), "/status")
    await bot.do(jobs.post, HERE, URGENT, ahead, due=time.time() + 3600)
    bot.telegram.say("/stop")
    bot.telegram.say("/execute record", date=int(time.time()) - 1)
    await until(lambda: bot.count() or "A stop came after" in bot.chat().text)
    assert bot.count() == 0


async def test_a_message_that_is_delivered_again_is_handled_once(bot):
    await bot.start()
    for _ in range(2):
        await bot.say(f"!{bot.counted()['command']}", message_id=7000)
    assert bot.count() == 1
