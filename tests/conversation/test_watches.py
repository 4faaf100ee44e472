"""Reminders and reports, and how a schedule is shown."""

import time
from datetime import datetime

import pytest

from bot.bus import jobs, watches
from bot.i18n.catalog import shipped
from bot.i18n.texts import Texts
from bot.store import tables
from tests.conversation.test_schedule import PRAGUE, fall_due
from tests.fakes.model import call


@pytest.mark.parametrize("late", [0, 7200])
async def test_a_reminder_outlives_a_restart_and_comes_once_without_a_model(bot, late):
    await bot.start()
    said = await bot.say("remind me", call("add_reminder", text="Check the backup", at="2090-01-31T17:00"))
    assert "Tue, Jan 31, 2090 17:00 (Europe/Prague)" in said.text
    await bot.restart()
    assert "Reminder: Check the backup" in (await bot.say("/watches")).text
    asked = len(bot.model.requests)
    await fall_due(bot, "watch", late)
    assert bot.chat().last.text.startswith("Reminder: Check the backup")
    assert ("comes late" in bot.chat().last.text) == bool(late)
    assert len(bot.model.requests) == asked and not await bot.do(jobs.waiting)


async def test_a_reminder_takes_a_clock_time_a_delay_or_a_schedule_and_can_be_ended(bot):
    await bot.start()
    an_hour_ago = datetime.fromtimestamp(time.time() - 3600, PRAGUE)
    for when in ({"at": f"{an_hour_ago:%H:%M}"}, {"in_minutes": 180}, {"cron": "0 8 1 1 *"}):
        await bot.say("remind me", call("add_reminder", text="Tea", **when))
    tomorrow, soon, _ = (job.due - time.time() for job in await bot.do(jobs.waiting))
    assert (round(tomorrow / 3600) in (22, 23, 24), round(soon / 60)) == (True, 180)
    await bot.say("/unwatch 1")
    await fall_due(bot, "watch")
    assert (bot.chat().text.count("Reminder: Tea"), len(await bot.do(jobs.waiting))) == (2, 1)


async def test_a_time_that_cannot_work_is_refused(bot):
    await bot.start()
    for when, reason in (
        ({}, "exactly one"),
        ({"at": "2001-01-01T10:00"}, "has passed"),
        ({"at": "teatime"}, "Not run"),
        ({"cron": "daily"}, "not a schedule"),
        ({"cron": "* * * * *"}, "5 minutes"),
    ):
        await bot.say("remind me", call("add_reminder", text="Tea", **when))
        assert reason in bot.last_results[-1]
    assert not await bot.do(jobs.waiting)


async def test_a_report_always_speaks_and_opens_an_incident_only_for_trouble(bot):
    await bot.start()
    await bot.say("report on the disks", call("add_watch", task="Disks\nof web1", cron="0 8 1 1 *", report=True))
    for answer, shown, incidents in (
        ("/var is at 40%.\n\n**ALL_CLEAR**", "/var is at 40%.", 0),
        ("ALL_CLEAR", "Nothing needs attention.", 0),
        ("/var is full.", "/var is full.", 1),
    ):
        bot.subagent_replies[:] = [answer]
        await fall_due(bot, "watch")
        assert f"Report: Disks of web1\n\n{shown}" in [message.text for message in bot.chat()]
        assert bot.chat().text.count("Firing since") == incidents


async def test_a_watch_of_the_last_release_stays_a_quiet_check_and_shows_no_cron(bot):
    await bot.start()
    await bot.say("watch", call("add_watch", task="New", cron="0 8 1 1 *"))
    stored = {"task": "Disks", "cron": "0 8 1 1 *", "person": "telegram:1"}
    await bot.do(lambda tx: tx.execute(tables.jobs.update().filter_by(kind="watch").values(payload=stored)))
    assert "Watch: Disks" in (await bot.say("/watches")).text
    said, bot.subagent_replies[:] = len(bot.chat()), ["ALL_CLEAR"]
    await fall_due(bot, "watch")
    assert (len(bot.chat()), bot.subagent_replies) == (said, []) and "*" not in bot.chat().text


def test_a_schedule_is_shown_by_its_next_times_in_the_readers_language():
    watch, first = watches.Watch("Disks", "0 8,20 * * 1-5", ""), datetime(2025, 1, 3, 8, tzinfo=PRAGUE)
    shown = {language: watches.in_words(watch, first, Texts(language)) for language in shipped()}
    assert shown["en"] == "Fri, Jan 3 08:00, 20:00; Mon, Jan 6 08:00 (Europe/Prague) and so on"
    assert shown["cs"] == "pá 3. 1. 08:00, 20:00; po 6. 1. 08:00 (Europe/Prague) a tak dál"
    assert len(set(shown.values())) == len(shown)
