"""The main job against a real Synapse: plan, approve, restart, a second approval, run."""

import pytest

from tests.fakes.rig import plan
from tests.fakes.waiting import until


@pytest.mark.parametrize("encrypted", [False, True], ids=["plain", "encrypted"])
@pytest.mark.sampled(one_in=2)
async def test_a_plan_outlives_a_restart_and_runs_on_the_second_approval(bot, matrix, web1, encrypted):
    jana, petr = matrix.jana, matrix.petr
    hosts = {"web1": web1["web1"] | {"two_person": True}}
    settings = matrix.config(approvers=[jana.id, petr.id])
    await bot.start(hosts=hosts, telegram=None, matrix=settings, people={"jana": {"matrix": jana.id}})
    room = await jana.room(encrypted=encrypted)
    bot.replies[:] = [plan("record", bot.counted() | {"host": "web1"})]
    await jana.say(room, "/plan record a run on web1")
    card = await jana.sees("Run now")
    assert bot.counted()["command"] in card.text and card.encrypted == encrypted
    await bot.settle()

    await bot.stop()
    await jana.tap(card, "Run now")  # while the bot is down
    await bot.start()
    second = await petr.sees("Run now")  # in a room that the bot opens
    assert second.encrypted and bot.counted()["command"] in second.text
    await bot.settle()
    assert bot.count() == 0

    await bot.restart()
    if encrypted:
        await petr.tap(second, "Run now")
    else:
        await petr.say(second.room, "execute the plan")
    await petr.sees("is done")
    await bot.settle()
    await until(lambda: not card.buttons)
    assert (bot.count(), len(bot.model.requests)) == (1, 1)
    assert {message.encrypted for message in jana.messages} == {encrypted}


async def test_an_edit_approves_nothing_and_a_newcomer_is_added_from_the_chat(bot, matrix):
    jana, petr = matrix.jana, matrix.petr
    await bot.start(telegram=None, matrix=matrix.config(allow=[jana.id]))
    room = await jana.room(petr)
    bot.replies[:] = [plan("record", bot.counted())]
    asked = await jana.say(room, "planbot: plan record a run")
    card = await petr.sees("Run now")
    edit = {"rel_type": "m.replace", "event_id": asked}
    new = {"msgtype": "m.text", "body": "planbot: run it"}
    await jana.say(room, "* planbot: run it", **{"m.relates_to": edit, "m.new_content": new})
    await petr.tap(card, "Run now")
    await petr.sees(f"/addperson {petr.id}")
    await bot.settle()
    assert bot.count() == 0

    await jana.say(room, f"/addperson {petr.id} petr approver")
    await jana.tap(await jana.sees("on Matrix as approver"), "Add")
    await petr.sees("is added")
    await bot.settle()
    await petr.say(room, "/execute record")
    await petr.sees("is done")
    assert bot.count() == 1


async def test_a_message_without_a_key_is_answered(bot, matrix, monkeypatch):
    monkeypatch.setattr("bot.channels.matrix.listener.KEY_SECONDS", 0)
    await bot.start(telegram=None, matrix=matrix.config())
    room = await matrix.jana.room()
    sealed = dict.fromkeys(("ciphertext", "sender_key", "session_id", "device_id"), "lost")
    await matrix.jana.send(room, sealed | {"algorithm": "m.megolm.v1.aes-sha2"}, "m.room.encrypted")
    await matrix.jana.sees("decrypt")
