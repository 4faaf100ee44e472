import itertools
import logging
import subprocess
import sys
import traceback

import pytest

from bot.bus.channel import RetryLater
from bot.channels.telegram import polling
from bot.domain.chat import Address, Attachment, Button, Outbound
from bot.domain.problem import Problem
from tests.fakes.telegram import BOT, TOKEN
from tests.fakes.waiting import free_port, until

CARD = Outbound(Address("telegram", "1"), "card", (Button("Run now", "run:1"),))


async def test_a_message_is_stored_then_confirmed(start, telegram, desk):
    channel = await start()
    telegram.say("hello")
    assert await desk.texts(1) == ["hello"]
    await until(lambda: not telegram.pending)
    assert channel.name == "@ourbot"


async def test_nothing_is_confirmed_while_storing_fails(start, telegram, desk):
    desk.refusals = 10**6
    telegram.say("precious")
    await start()
    await until(lambda: len(telegram.called("getUpdates")) > 3)
    assert telegram.pending
    assert "the disk is full" in desk.failures[0]
    desk.refusals = 0
    assert await desk.texts(1) == ["precious"]


async def test_malformed_updates_block_nothing(start, telegram, desk):
    for broken in ({"message": {"text": "no chat"}}, {"message": 7}, {"callback_query": "x"}, {"novelty": {}}):
        telegram.push(broken)
    telegram.say("bad entities", entities=[{"type": "code"}])
    telegram.say("fine")
    await start()
    assert await desk.texts(1) == ["fine"]
    await until(lambda: not telegram.pending)


async def test_a_backlog_of_several_batches_arrives_in_order(start, telegram, desk):
    for number in range(250):
        telegram.say(str(number))
    await start()
    assert await desk.texts(250) == [str(number) for number in range(250)]


async def test_ids_may_start_lower_after_a_quiet_spell(start, telegram, desk):
    telegram.say("before")
    await start()
    await until(lambda: desk.messages and telegram.listening)
    telegram.update_ids = itertools.count(5)
    telegram.say("after")
    assert await desk.texts(2) == ["before", "after"]


async def test_instant_empty_answers_are_not_polled_in_a_tight_loop(start, telegram, desk, monkeypatch):
    monkeypatch.setattr(polling, "SHORTEST_EMPTY_POLL_SECONDS", 3600)
    telegram.long_polls = False
    channel = await start()
    await until(lambda: desk.times_heard >= 2)
    for _ in range(10):
        await channel.send(CARD)
    assert len(telegram.called("getUpdates")) == 2


async def test_three_conflicts_pass_unreported(start, telegram, desk):
    telegram.fail("getUpdates", 409, times=3)
    telegram.say("hello")
    await start()
    assert await desk.texts(1) == ["hello"]
    assert not desk.failures


async def test_lasting_conflicts_name_a_second_poller_once(start, telegram, desk):
    telegram.fail("getUpdates", 409, times=6)
    await start()
    await until(lambda: desk.times_heard)
    assert ["second poller" in reason for reason in desk.failures] == [True]


async def test_a_webhook_in_the_way_is_named_and_left_alone(start, telegram, desk):
    telegram.webhook = {"url": "https://example.org/hook"}
    await start()
    await until(lambda: desk.failures)
    assert "deleteWebhook" in desk.failures[0]
    assert not telegram.called("deleteWebhook")


async def test_trouble_at_the_start_is_outlasted(start, telegram, desk):
    telegram.fail("getMe", 502, times=2)
    for body in (b"<html>", b"[]", b"{}", b'{"ok": true, "result": 5}'):
        telegram.garbage("getUpdates", body=body)
    telegram.say("/plan@ourbot x", chat=-5)
    await start()
    assert await desk.texts(1) == ["/plan x"]
    assert "Can't reach Telegram" in desk.failures[0]


@pytest.mark.parametrize(("token", "key"), [("1:other", "telegram.wrong_token"), ("a b", "telegram.malformed_token")])
async def test_a_bad_token_is_a_problem(start, token, key):
    with pytest.raises(Problem) as raised:
        await start(token=token)
    assert raised.value.phrase.key == key


async def test_the_token_reaches_no_log_or_error(start, telegram, caplog):
    caplog.set_level(logging.DEBUG)
    channel = await start(listen=False)
    telegram.fail("sendMessage", 500, description=f"no route to /bot{TOKEN}/sendMessage")
    telegram.garbage("sendMessage", body=f"<h1>/bot{TOKEN}/sendMessage</h1>".encode(), status=502)
    seen = ""
    for _ in range(2):
        with pytest.raises(RetryLater) as raised:
            await channel.send(CARD)
        seen += "".join(traceback.format_exception(raised.value))
    assert "no route" in seen
    assert TOKEN.partition(":")[2] not in seen + caplog.text


async def test_a_tap_that_waited_is_as_old_as_our_absence(start, telegram, desk):
    await (await start(listen=False)).send(CARD)
    [card] = telegram.messages()
    telegram.tap(card, "Run now")
    await start()
    await until(lambda: telegram.listening)
    telegram.tap(card, "Run now", user=2)
    await until(lambda: len(telegram.called("answerCallbackQuery")) == 2)
    waited, live = desk.messages
    assert (waited.tap, waited.sent_at) == ("run:1", 1000.0)
    assert (live.sender.id, live.sent_at > 1000, live.id != waited.id) == ("2", True, True)


async def test_the_bots_own_hint_is_ignored_as_a_message_and_as_an_edit(start, telegram, desk):
    telegram.say("execute the plan", **{"from": BOT})
    telegram.say("execute the plan", edit_date=5, **{"from": BOT})
    telegram.say("end")
    await start()
    assert await desk.texts(1) == ["end"]


async def test_topics_are_separate_conversations(start, telegram, desk):
    channel = await start()
    telegram.say("/plan@ourbot check backups", chat=-5, thread=7)
    telegram.say("@ourbot run it", chat=-5, thread=8)
    assert await desk.texts(2) == ["/plan check backups", "run it"]
    assert [message.address.thread for message in desk.messages] == ["7", "8"]
    await channel.send(Outbound(desk.messages[0].address, "card", CARD.buttons))
    telegram.tap(telegram.messages(-5, 7)[0], "Run now")
    await desk.texts(3)
    assert desk.messages[2].address == desk.messages[0].address
    assert not telegram.messages(-5, 8) + telegram.messages(-5)


async def test_a_group_that_is_upgraded_moves(start, telegram, desk):
    telegram.say("", chat=-5, migrate_to_chat_id=-1005)
    await start()
    assert await until(lambda: desk.moves) == [("-5", "-1005")]


async def test_files_download_up_to_the_limit(start, telegram, desk):
    channel = await start()
    telegram.say("", caption="why?", document=telegram.add_file(b"boom") | {"file_name": "app.log"})
    assert await desk.texts(1) == ["why?"]
    assert await channel.download(desk.messages[0].attachments[0]) == b"boom"
    big = telegram.add_file(bytes(21 * 2**20))["file_id"]
    for size, ref, key in ((21 * 2**20, "x", "file_too_big"), (0, big, "file_too_big"), (1, "x", "download_failed")):
        with pytest.raises(Problem) as raised:
            await channel.download(Attachment("a", "text/plain", size, ref))
        assert raised.value.phrase.key == f"telegram.{key}"


async def test_the_menu_is_set_in_each_language(start, telegram):
    await start(menu=lambda: {"en": [("plan", "Plan"), ("my-skill", "x")], "fil": [], "cs": [("plan", "á" * 300)]})
    await until(lambda: len(telegram.menus) == 2)
    assert telegram.menus == {"": {"plan": "Plan"}, "cs": {"plan": "á" * 256}}


async def test_a_webhook_confirms_only_what_is_authentic_and_stored(start, telegram, desk):
    place = f"127.0.0.1:{free_port()}"
    await start(webhook={"url": f"http://{place}/hook", "listen": place, "secret": "made-up"})
    await until(lambda: desk.times_heard)
    telegram.say("hello")
    assert [await telegram.post_to_webhook(secret) for secret in ("", "wrong")] == [403, 403]
    desk.refusals = 1
    assert (await telegram.post_to_webhook(), desk.messages) == (503, [])
    assert (await telegram.post_to_webhook(), await desk.texts(1)) == (200, ["hello"])
    assert not telegram.called("getUpdates")


async def test_a_webhook_port_in_use_is_reported(start, telegram, desk):
    await start(webhook={"url": telegram.url, "listen": telegram.url.removeprefix("http://"), "secret": "made-up"})
    await until(lambda: desk.failures)
    assert "Can't listen" in desk.failures[0]
    assert not telegram.webhook


async def test_a_webhook_that_telegram_cannot_reach_is_reported(start, telegram, desk):
    telegram.webhook_error = "Connection timed out"
    telegram.say("hello")
    place = f"127.0.0.1:{free_port()}"
    await start(webhook={"url": f"http://{place}/hook", "listen": place, "secret": "made-up"})
    await until(lambda: desk.failures)
    assert "Connection timed out" in desk.failures[0]
    assert not desk.times_heard


def test_no_library_is_imported_until_it_is_chosen():
    check = "import sys, bot.channels.telegram.channel; assert not {'telegram', 'aiogram'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_library_loads_without_its_optional_parts_which_others_can_still_import():
    check = "import sys; from bot.channels.telegram.api import _import_driver; _import_driver('python-telegram-bot');"
    check += "assert 'telegram' in sys.modules and not {'cryptography', 'rich'} & set(sys.modules); import paramiko"
    subprocess.run([sys.executable, "-c", check], check=True)
