"""What holds for a conversation when two transactions overlap on Postgres."""

import asyncio
import time
from dataclasses import replace

import pytest

from bot.app import App
from bot.bus import jobs, outbox, questions
from bot.bus.questions import Choice
from bot.config.load import load_config
from bot.domain.chat import Address, Inbound, Sender
from bot.domain.transcript import Message, Role, Usage
from bot.domain.work import Deliver, Received
from bot.store import chat_migration, conversations, locks, retention, settings, spending, transcripts
from tests.runs.rig import CHAT

ELSEWHERE = Address("telegram", "2")


@pytest.fixture
async def app(bot, url):
    """A bot that takes messages in and handles none."""
    app = App(load_config(bot.configure(database=url, limits={"messages_per_minute": 2})), [])
    yield app
    await app._worker.leave()
    app.services.database.close()


def message(number, text="hello", address=CHAT):
    return Inbound(str(number), address, Sender("telegram", "1", "Ann"), time.time(), text)


async def received(database):
    return [job.read(Received).id for job in await database.do(jobs.waiting, kind=Received)]


async def test_two_changes_to_a_conversation_both_stay(database, overlap):
    await database.do(conversations.get, CHAT)
    await overlap(
        lambda tx: conversations.change(tx, CHAT, model="small"),
        lambda tx: conversations.change(tx, CHAT, language="cs"),
    )
    now = await database.do(conversations.get, CHAT)
    assert (now.model, now.language) == ("small", "cs")


async def test_a_job_cannot_overtake_an_earlier_one_that_is_not_committed(database, overlap):
    visible = []

    def look(tx):
        visible.extend(database.blocking(jobs.waiting))

    await overlap(lambda tx: outbox.status(tx, CHAT, "1"), lambda tx: outbox.status(tx, CHAT, "2"), then=look)
    assert not visible
    assert [job.read(Deliver).message.text for job in await database.do(jobs.waiting)] == ["1", "2"]


async def test_every_transaction_of_a_job_has_its_conversations_lock(database, rig, overlap):
    """Transcripts, mail and subagents take none of their own."""

    async def handler(job, work):
        begun.set()
        await go_on.wait()
        await database.do(transcripts.post_mail, "session", "News.")
        posted.set()

    async def let_it_post():
        go_on.set()
        await posted.wait()

    begun, go_on, posted, meanwhile = asyncio.Event(), asyncio.Event(), asyncio.Event(), []
    rig._deliver = handler
    await database.do(outbox.status, CHAT, "Hello.")
    async with rig:
        await begun.wait()
        await overlap(
            lambda tx: conversations.get(tx, CHAT),
            let_it_post(),
            then=lambda tx: meanwhile.extend(transcripts.waiting_mail(tx, "session")),
        )
    assert not meanwhile


async def test_a_question_is_answered_once(database, overlap):
    question = await database.do(questions.ask, CHAT, "choice", "Which?", [Choice("a", "A"), Choice("b", "B")])
    closed = await overlap(lambda tx: questions.close(tx, question, "a"), lambda tx: questions.close(tx, question, "b"))
    assert closed == (True, False) and (await database.do(questions.get, question.id)).answer == "a"


async def test_only_the_last_thing_said_takes_a_bare_yes(database, overlap):
    await overlap(lambda tx: questions.ask(tx, CHAT, "plan", "Run it?", []), lambda tx: outbox.say(tx, CHAT, "Tea?"))
    assert await database.do(questions.latest, CHAT) is None


async def test_a_key_is_seen_first_by_one_of_two(overlap):
    assert await overlap(*[lambda tx: jobs.first_sight(tx, "key")] * 2) == (True, False)


async def test_a_message_that_two_workers_take_in_is_stored_once(app, database, overlap):
    await overlap(lambda tx: app.reception._store_all(tx, [message(1)]), app.reception.receive([message(1)]))
    assert await received(database) == ["1"]


async def test_messages_are_stored_in_the_order_in_which_they_came(app, database, overlap):
    async def both():
        await asyncio.gather(*map(app.reception.receive, ([message(1)], [message(2, address=ELSEWHERE)])))

    def let_others_pass(tx):
        app.services.database.blocking(locks.conversation, ELSEWHERE.key)

    await overlap(lambda tx: locks.conversation(tx, CHAT.key), both(), then=let_others_pass)
    assert await received(database) == ["1", "2"]


async def test_an_intake_that_is_run_again_counts_each_message_once(app, database, overlap):
    attempts = []

    def store_then_lock_out_of_order(tx):
        attempts.append(tx)
        app.reception._store_all(tx, [message(1), message(2)])
        locks.name(tx, "any")
        locks.plan(tx, "plan")

    await overlap(lambda tx: locks.plan(tx, "plan"), store_then_lock_out_of_order)
    assert len(attempts) == 2 and await received(database) == ["1", "2"]
    assert app.reception._this_minute["telegram:1"] <= 2
    assert await database.do(settings.get, "person:telegram:1") is not None


async def test_what_a_person_spends_in_two_chats_adds_up(database, overlap):
    def spend(place):
        return lambda tx: spending.add(tx, Usage(10, 5), task=place, session=place, person="ann")

    await overlap(spend("here"), spend("there"))
    assert (await database.do(spending.today, "ann")).tokens == 30


async def test_a_moving_chat_takes_along_what_was_being_stored(database, overlap):
    thread = replace(CHAT, thread="7")
    await overlap(lambda tx: outbox.say(tx, thread, "Hello."), lambda tx: chat_migration.move(tx, CHAT, ELSEWHERE))
    assert [job.address for job in await database.do(jobs.waiting)] == [replace(ELSEWHERE, thread="7")]


async def test_retention_spares_a_session_that_is_being_taken_up_again(database, overlap):
    def say(tx, text):
        conversations.get(tx, CHAT)
        transcripts.begin(tx, "session", CHAT, text)
        transcripts.append(tx, "session", Message(Role.USER, text))

    await database.do(say, "old")
    await overlap(lambda tx: say(tx, "new"), retention.apply(database, time.time(), 0))
    assert [each.id for each in await database.do(transcripts.listed, CHAT)] == ["session"]


async def test_retention_spares_a_budget_that_is_being_used_again(database, overlap):
    def spend(tx):
        spending.add(tx, Usage(10, 5), task="task", session="session", person="ann")

    await database.do(spend)
    await overlap(spend, retention.apply(database, time.time(), 0))
    assert (await database.do(spending.on_task, "task")).tokens == 30


async def test_mail_from_another_conversation_is_not_lost_while_earlier_mail_is_delivered(database, overlap):
    def post_late(tx):
        tx.exec_driver_sql("LOCK TABLE messages")  # the delivery waits here, between reading and deleting
        transcripts.post_mail(tx, "session", "Late.")

    await database.do(transcripts.post_mail, "session", "Early.")
    await overlap(post_late, lambda tx: transcripts.deliver_mail(tx, "session"))
    assert await database.do(transcripts.waiting_mail, "session") == ["Late."]
