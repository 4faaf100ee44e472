import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from bot.conversation.schedule import exact_time
from bot.store.tables import jobs
from tests.fakes.model import call
from tests.fakes.rig import plan

PRAGUE = ZoneInfo("Europe/Prague")


async def fall_due(bot, kind, late=0):
    await bot.do(lambda tx: tx.execute(jobs.update().filter_by(kind=kind).values(due=time.time() - late)))
    await bot.settle()


@pytest.mark.parametrize(
    ("words", "moment"),
    [
        ("at 02:30", "2030-03-31T02:30"),
        ("ve 23:15", "2030-03-30T23:15"),
        ("in 90 minutes", "2030-03-30T23:30"),
        ("in 6h", "2030-03-31T05:00"),  # the clocks go forward in between
        ("at 2030-04-01 09:00", "2030-04-01T09:00"),
        ("at 25:00", None),
        ("at 2030-04-01", None),
        ("tonight at 2", None),
    ],
)
def test_exact_times_are_read_by_code(words, moment):
    found = exact_time(words, datetime(2030, 3, 30, 22, tzinfo=PRAGUE))
    assert (found and f"{found:%Y-%m-%dT%H:%M}") == moment


async def test_a_scheduled_run_is_echoed_listed_and_runs_after_a_restart(bot):
    await bot.start()
    await bot.propose()
    assert "(Europe/Prague)" in (await bot.say("/execute record in 3 hours")).text
    assert "record" in (await bot.say("/scheduled")).text
    await bot.restart()
    assert bot.count() == 0
    await fall_due(bot, "scheduled_run")
    assert bot.count() == 1


async def test_a_time_read_by_the_model_is_confirmed_first(bot):
    await bot.start()
    await bot.propose()
    bot.side_replies[:] = [f"{datetime.now(PRAGUE) + timedelta(days=2):%Y-%m-%d}T02:00"]
    question = (await bot.say("run it tonight at 2")).last
    assert "02:00 (Europe/Prague)" in question.text
    assert await bot.state() == "pending"
    await bot.tap(question, "Schedule")
    assert "02:00 (Europe/Prague)" in (await bot.say("/scheduled")).text
    assert bot.count() == 0


@pytest.mark.parametrize("trouble", ["cancelled", "rejected", "edited", "drifted", "missed"])
async def test_a_scheduled_run_starts_only_if_all_is_as_approved(bot, trouble):
    (file := bot.workspace / "app.ini").write_text("port = 8080\n")
    await bot.start()
    await bot.propose("record", bot.counted(), {"text": "Edit.", "path": "app.ini", "old": "8080", "new": "8081"})
    await bot.say("/execute in 3 hours")
    if trouble in ("cancelled", "rejected"):
        await bot.say("/cancel" if trouble == "cancelled" else "/reject")
    elif trouble != "missed":
        with (file if trouble == "drifted" else bot.workspace / "plans/record.md").open("a") as stream:
            stream.write("- more\n")
    await fall_due(bot, "scheduled_run", late=3600 * (trouble == "missed"))
    assert bot.count() == 0
    assert bool(bot.chat().last.buttons) == (trouble not in ("cancelled", "rejected"))


async def test_a_watch_is_read_only_silent_when_all_is_well_and_looks_for_the_cause_when_not(bot):
    await bot.start()
    watch = call("add_watch", task="Look at the disks", cron="0 8 1 1 *")
    assert "08:00 (Europe/Prague)" in (await bot.say("look at the disks every year", watch)).text
    said = len(bot.chat())
    bot.subagent_replies[:] = [call("run_command", command=bot.counted()["command"]), "ALL_CLEAR"]
    await fall_due(bot, "watch")
    assert (len(bot.chat()), bot.count(), bot.subagent_replies) == (said, 0, [])
    bot.subagent_replies[:] = ["/var is 97% full."]
    await fall_due(bot, "watch")
    assert "97% full" in bot.model.requests[-1].last_user
    assert "# Plan mode" in bot.model.requests[-1].system
    await bot.say("/unwatch 1")
    assert "Nothing is watched" in (await bot.say("/watches")).text


async def test_a_booking_does_not_start_a_revision_that_was_approved_for_no_time(bot):
    await bot.start()
    await bot.propose()
    await bot.say("/execute record in 3 hours")
    await bot.say("change it", plan("record", bot.counted("new"), tool="update_plan"))
    assert "Run it now?" in (await bot.say("yes")).text
    await fall_due(bot, "scheduled_run")
    assert (bot.count(), bot.count("new")) == (0, 0)
