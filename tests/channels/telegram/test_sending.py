import asyncio
from dataclasses import replace

import pytest

from bot.bus.channel import RetryLater, Undeliverable
from bot.channels.telegram import activity, api
from bot.domain.chat import Address, Button, File, Kind, Outbound
from tests.fakes.waiting import until

HERE, GROUP = Address("telegram", "1"), Address("telegram", "-5")
BUTTONS = (Button("Run now", "run"), Button("Save", "save"), Button("Reject", "no"))


@pytest.fixture
async def channel(start):
    return await start(listen=False)


async def deliver(channel, message, ref=""):
    for number, part in enumerate(channel.split(message)):
        await channel.ready(part.address)
        ref = await (channel.edit(ref, part) if ref and not number else channel.send(part))
    return ref


async def test_a_long_plan_arrives_whole_with_buttons_last(channel, telegram):
    prose = [f"Step {number} 😀 a_b on <host> & more" for number in range(100)]
    code = [f"    line_{number} = <{number}> 😀 * 2 * 3" for number in range(200)]
    text = "\n".join([*prose, "```python", *code, "```", "The end."])
    await deliver(channel, Outbound(HERE, text, BUTTONS, File("plán.md", "# Plán\n")))
    file, *parts = telegram.messages()
    assert file.file == ("plán.md", "# Plán\n")
    assert "\n".join(part.text for part in parts).split("\n") == [*prose, *code, "The end."]
    assert [line for part in parts for _, block in part.entities for line in block.split("\n")] == code
    assert [bool(part.buttons) for part in parts] == [False] * (len(parts) - 1) + [True]
    assert [len(row) for row in parts[-1].keyboard] == [2, 1]
    assert all(call.params["link_preview_options"]["is_disabled"] for call in telegram.called("sendMessage"))


async def test_empty_things_still_arrive(channel, telegram):
    await deliver(channel, Outbound(HERE, " ", BUTTONS, File('a"/\n.txt', "")))
    file, card = telegram.messages()
    assert (file.file, len(card.buttons)) == (("a___.txt", "\n"), 3)


async def test_only_status_lines_are_silent(channel, telegram):
    await deliver(channel, Outbound(HERE, "Reading.", kind=Kind.STATUS))
    await deliver(channel, Outbound(HERE, "Done."))
    assert [message.silent for message in telegram.messages()] == [True, False]


async def test_refused_formatting_goes_plain(channel, telegram):
    telegram.fail("sendMessage", 400, description="Bad Request: can't parse entities")
    await deliver(channel, Outbound(HERE, "**see** `<host>` &lt;"))
    assert [(message.text, message.entities) for message in telegram.messages()] == [("see <host> <", [])]


async def test_passing_faults_ask_for_a_retry_and_the_message_shows_once(channel, telegram, monkeypatch):
    telegram.fail("sendMessage", 502, times=2)
    telegram.fail("sendMessage", 401)
    telegram.garbage("sendMessage")
    telegram.garbage("sendMessage", body=b'{"ok": true, "result": null}')
    for _ in range(5):
        with pytest.raises(RetryLater):
            await deliver(channel, Outbound(HERE, "result"))
    telegram.hang("sendMessage")
    with monkeypatch.context() as patch, pytest.raises(RetryLater, match="in time"):
        patch.setattr(api, "CALL_SECONDS", 0.3)
        await deliver(channel, Outbound(HERE, "result"))
    await deliver(channel, Outbound(HERE, "result"))
    assert [message.text for message in telegram.messages()] == ["result"]


async def test_a_blocked_bot_gives_up(channel, telegram):
    telegram.fail("sendMessage", 403)
    with pytest.raises(Undeliverable, match="blocked"):
        await deliver(channel, Outbound(HERE, "hello"))


async def test_a_flood_wait_stops_every_call_to_that_chat_and_no_other(start, telegram, desk):
    channel, card = await start(), Outbound(HERE, "card", BUTTONS)
    ref = await deliver(channel, card)
    telegram.fail("sendMessage", 429, retry_after=35)
    with pytest.raises(RetryLater) as raised:
        await channel.send(card)
    assert raised.value.seconds == 35
    telegram.calls.clear()
    waiting = asyncio.create_task(channel.ready(replace(HERE, thread="7")))
    await channel.working(HERE, "draft")
    telegram.tap(telegram.messages()[0], "Save")
    for call in (channel.send(card), channel.edit(ref, card), channel.remove_buttons(ref, card)):
        with pytest.raises(RetryLater):
            await call
    await channel.working(GROUP)
    await until(lambda: desk.messages and telegram.called("sendChatAction"))
    await deliver(channel, Outbound(GROUP, "elsewhere"))
    assert {call.params.get("chat_id") for call in telegram.calls if call.method != "getUpdates"} == {-5}
    assert not waiting.done()
    waiting.cancel()


async def test_sending_resumes_after_a_flood_wait(channel, telegram):
    telegram.fail("sendMessage", 429, retry_after=1)
    with pytest.raises(RetryLater):
        await deliver(channel, Outbound(HERE, "receipt"))
    await deliver(channel, Outbound(HERE, "receipt"))
    assert [call.status for call in telegram.called("sendMessage")] == [429, 200]


async def test_edits_replace_in_place_or_send_anew(channel, telegram):
    ref = await deliver(channel, Outbound(HERE, "one", BUTTONS))
    assert [await deliver(channel, Outbound(HERE, "two"), ref) for _ in range(2)] == [ref, ref]
    [shown] = telegram.messages()
    assert (shown.versions, shown.buttons) == (["one", "two"], [])
    shown.deleted = True
    assert await deliver(channel, Outbound(HERE, "three"), ref) != ref
    assert [message.text for message in telegram.messages()] == ["three"]


async def test_a_card_replaced_by_one_with_a_file_loses_its_buttons(channel, telegram):
    ref = await deliver(channel, Outbound(HERE, "old", BUTTONS))
    await deliver(channel, Outbound(HERE, "new", BUTTONS, File("plan.md", "x")), ref)
    assert [(m.text, bool(m.buttons)) for m in telegram.messages()] == [("old", False), ("", False), ("new", True)]


async def test_buttons_can_be_removed_twice(channel, telegram):
    card = Outbound(HERE, "card", BUTTONS)
    ref = await deliver(channel, card)
    await channel.remove_buttons(ref, card)
    await channel.remove_buttons(ref, card)
    assert [(message.text, message.buttons) for message in telegram.messages()] == [("card", [])]


async def test_a_message_follows_an_upgraded_group(start, telegram, desk):
    channel = await start()
    await until(lambda: telegram.listening)
    telegram.migrated[-5] = -1005
    await deliver(channel, Outbound(GROUP, "receipt"))
    assert (desk.moves, telegram.messages(-1005)[0].text) == ([("-5", "-1005")], "receipt")


async def test_drafts_stream_in_private_and_groups_see_typing(channel, telegram):
    await channel.working(GROUP, "Half")
    for words in range(1, 200):
        await channel.working(HERE, "a<b " * words)
    await until(lambda: telegram.called("sendMessageDraft"))
    await channel.working(HERE, "**All**")
    await until(lambda: len(telegram.called("sendMessageDraft")) == 2 and telegram.called("sendChatAction"))
    first, second = (call.params for call in telegram.called("sendMessageDraft"))
    assert (second["text"], second["draft_id"]) == ("<b>All</b>", first["draft_id"])
    assert {call.params["chat_id"] for call in telegram.called("sendChatAction")} == {-5}
    assert {call.status for call in telegram.calls} == {200}


async def test_a_draft_that_stands_still_is_left_to_expire(channel, telegram, monkeypatch):
    monkeypatch.setattr(activity, "REFRESH_SECONDS", 0.2)
    await channel.working(HERE, "Let me look")
    await until(lambda: telegram.called("sendChatAction"))
    assert len(telegram.called("sendMessageDraft")) == 1


async def test_a_draft_does_not_come_back_after_its_message(channel, telegram):
    telegram.hang("sendMessageDraft", seconds=0.1)
    await channel.working(HERE, "Let me look")
    await until(lambda: telegram.called("sendMessageDraft"))
    await deliver(channel, Outbound(HERE, "Let me look."))
    await channel.working(HERE, "Let me look")
    await until(lambda: telegram.called("sendChatAction"))
    assert telegram.draft() is None


async def test_a_hanging_draft_holds_a_reply_up_only_briefly(channel, telegram, monkeypatch):
    monkeypatch.setattr(activity, "OVERTAKING_SECONDS", 0.01)
    telegram.hang("sendMessageDraft")
    await channel.working(HERE, "Half")
    await until(lambda: telegram.called("sendMessageDraft"))
    await asyncio.wait_for(deliver(channel, Outbound(HERE, "All")), activity.REFRESH_SECONDS - 1)


@pytest.mark.parametrize("thread", [None, 7])
async def test_a_drafts_stop_button_is_a_stop_command_each_time(start, telegram, desk, thread):
    channel, address = await start(), replace(HERE, thread=str(thread or ""))
    for count in (1, 2):
        await channel.working(address, "word " * count)
        await until(lambda: telegram.draft(thread=thread) and telegram.listening)
        telegram.stop_draft(thread=thread)
        assert await desk.texts(count) == ["/stop"] * count
    first, second = desk.messages
    assert (first.address, first.sender.id, first.sender.name) == (address, "1", "User1")
    assert first.id != second.id


async def test_a_quick_reply_needs_no_draft_or_typing(channel, telegram):
    await channel.working(HERE, "Hel")
    await channel.rest(HERE)
    await channel.working(GROUP)
    await until(lambda: telegram.called("sendChatAction"))
    assert [call.params["chat_id"] for call in telegram.calls[1:]] == [-5]


async def test_drafts_switch_off_where_the_server_has_none(channel, telegram):
    telegram.fail("sendMessageDraft", 404)
    for count, chat in enumerate("12", 1):
        await channel.working(Address("telegram", chat), "Half")
        await until(lambda count=count: len(telegram.called("sendChatAction")) >= count)
    assert len(telegram.called("sendMessageDraft")) == 1


async def test_a_hanging_typing_sign_holds_up_no_reply(channel, telegram):
    telegram.hang("sendChatAction", times=100)
    for chat in range(1, 100):
        await channel.working(Address("telegram", str(chat)))
    await until(lambda: telegram.called("sendChatAction"))
    await asyncio.gather(*(deliver(channel, Outbound(Address("telegram", str(n)), "hi")) for n in range(1, 100)))
    assert len(telegram.called("sendMessage")) == 99
    assert len(telegram.called("sendChatAction")) < 32
