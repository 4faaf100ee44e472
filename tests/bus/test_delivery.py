import asyncio

import pytest

from bot.bus import jobs, outbox, questions
from bot.bus.delivery import Delivery
from bot.bus.questions import Choice
from bot.channels.telegram.channel import TelegramChannel
from bot.channels.telegram.settings import TelegramConfig
from bot.domain.chat import Address
from bot.domain.turn import Mode
from bot.store import chat_migration, conversations
from tests.bus.conftest import Numbered
from tests.fakes.telegram import FakeTelegram, Refusal
from tests.fakes.waiting import until

HERE, OLD, NEW = Address("telegram", "1"), Address("telegram", "-5"), Address("telegram", "-1005")
LONG = "\n\n".join(letter * 3000 for letter in "abc")
YES = [Choice("yes", "Yes")]


@pytest.fixture
async def telegram(crew):
    async with FakeTelegram() as telegram:
        telegram.channel = channel = TelegramChannel(TelegramConfig(**telegram.config()), dict)
        await channel.open()

        async def deliver(**handlers):
            database = crew.connect()
            crew.hire(database, deliver=Delivery(database, {"telegram": channel}, str).deliver, **handlers)
            await crew.settle()

        telegram.deliver = deliver
        yield telegram
        await channel.close()


def texts(telegram, chat=1):
    return [message.text for message in telegram.messages(chat)]


async def test_a_long_message_resumes_without_repeats_and_keeps_its_place(crew, telegram):
    telegram._faults["sendMessage"] += [None, Refusal(502)]
    await crew.do(lambda tx: (outbox.say(tx, HERE, LONG), outbox.say(tx, HERE, "d")))
    await telegram.deliver()
    assert [text[0] for text in texts(telegram)] == list("abcd")


async def test_waiting_status_lines_merge_even_across_a_refusal(crew, telegram):
    telegram.fail("sendMessage", 502)
    await crew.do(lambda tx: ([outbox.status(tx, HERE, word) for word in ("one", "two")], outbox.say(tx, HERE, "end")))
    await telegram.deliver()
    assert [text.split() for text in texts(telegram)] == [["one", "two"], ["end"]]


async def test_a_slot_is_edited_in_place_and_skips_stale_versions(crew, telegram):
    await crew.do(outbox.say, HERE, "first", slot="s")
    await telegram.deliver()
    await crew.do(lambda tx: [outbox.say(tx, HERE, text, slot="s") for text in ("second", "third")])
    await crew.settle()
    assert [message.versions for message in telegram.messages()] == [["first", "third"]]


async def test_an_undeliverable_message_does_not_block_its_chat(crew, telegram):
    telegram.fail("sendMessage", 403)
    await crew.do(lambda tx: (outbox.say(tx, HERE, "lost", slot="s"), outbox.say(tx, HERE, "next")))
    await telegram.deliver()
    assert texts(telegram) == ["next"] and await crew.do(outbox.sent_at, HERE, "s") is None


@pytest.mark.parametrize("either_database", ["postgres"], indirect=True)
async def test_a_reply_that_waited_its_turn_is_not_sent_if_it_has_gone_to_another_worker(crew, telegram, monkeypatch):
    monkeypatch.setattr("bot.bus.delivery.FRESH_SECONDS", 0)
    turns = []

    async def ready(address):
        turns.append(address)
        if len(turns) == 1:
            await crew.do(lambda tx: tx.exec_driver_sql("UPDATE jobs SET worker = NULL"))

    monkeypatch.setattr(telegram.channel, "ready", ready)
    await crew.do(outbox.say, HERE, "once")
    await telegram.deliver()
    assert texts(telegram) == ["once"]


async def test_a_question_is_answered_once_and_loses_its_buttons(crew, telegram):
    question = await crew.do(questions.ask, HERE, "choice", "Well?", YES)
    await telegram.deliver()
    [shown] = telegram.messages()
    assert await crew.do(questions.tapped, shown.data["Yes"]) == (question, "yes")
    for data in ("", f"{question.id}:7", "\0:0"):
        assert await crew.do(questions.tapped, data) is None
    assert await crew.do(questions.latest, HERE) == question
    await crew.do(outbox.say, HERE, "Something else.")
    assert await crew.do(questions.latest, HERE) is None
    assert [await crew.do(questions.close, question, "yes") for _ in range(2)] == [True, False]
    await crew.settle()
    assert not shown.buttons


async def test_a_chat_that_migrates_during_a_delivery_gets_each_part_once(crew, telegram):
    class Reception:
        async def moved(self, old, new):
            await crew.do(chat_migration.move, old, new)

    telegram.channel._reception, telegram.migrated = Reception(), {-5: -1005}
    await crew.do(conversations.get, OLD)
    question = await crew.do(questions.ask, OLD, "choice", LONG, YES)
    await telegram.deliver()
    assert [text[0] for text in texts(telegram, -1005)] == list("abc")
    assert await crew.do(outbox.sent_at, NEW, question.slot)


async def test_a_job_in_hand_follows_its_chat_and_a_second_notice_loses_nothing(crew, telegram):
    places, moved = [], asyncio.Event()

    async def work(job, numbered):
        places.append(place := numbered.address)
        await moved.wait()
        await crew.do(conversations.get, place)
        await crew.do(lambda tx: (outbox.say(tx, place, "done"), jobs.finish(tx, job)))

    await crew.do(conversations.change, OLD, mode=Mode.PLAN)
    await crew.do(jobs.post, OLD, jobs.INBOX, Numbered(address=OLD))
    delivering = asyncio.create_task(telegram.deliver(work=work))
    await until(lambda: places)
    await crew.do(chat_migration.move, OLD, NEW)
    moved.set()
    await delivering
    await crew.do(chat_migration.move, OLD, NEW)
    assert places == [OLD, NEW] and texts(telegram, -1005) == ["done"] and not texts(telegram, -5)
    assert (await crew.do(conversations.get, NEW)).mode is Mode.PLAN
