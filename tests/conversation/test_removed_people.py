"""What a person has set going ends when they are taken out of the config."""

import time

from bot.bus import jobs
from bot.domain.chat import Address, Sender
from bot.domain.work import Received
from tests.conversation.test_schedule import fall_due
from tests.fakes.model import call

THEIR_CHAT = Address("telegram", "2")


async def remove_them(bot):
    await bot.restart(telegram=bot.telegram.config(allow=[1]))


async def test_their_waiting_message_is_dropped(bot):
    await bot.start()
    message = Received("m", THEIR_CHAT, Sender("telegram", "2"), time.time(), "what is in /etc?")
    await bot.do(jobs.post, THEIR_CHAT, jobs.INBOX, message, due=time.time() + 3600)
    await remove_them(bot)
    await fall_due(bot, "message")
    assert not bot.model.requests and not bot.chat(2)


async def test_their_watch_ends(bot):
    await bot.start()
    await bot.say("look at the disks every year", call("add_watch", task="Look", cron="0 8 1 1 *"), chat=2)
    await remove_them(bot)
    asked = len(bot.model.requests)
    await fall_due(bot, "watch")
    assert len(bot.model.requests) == asked and not await bot.do(jobs.waiting)


async def test_their_scheduled_run_does_not_start(bot):
    await bot.start()
    await bot.propose(chat=2)
    await bot.say("/execute record in 3 hours", chat=2)
    await remove_them(bot)
    await fall_due(bot, "scheduled_run")
    assert bot.count() == 0 and "lost its approval" in bot.chat(2).text
