import asyncio

import pytest

from bot.bus.channel import RetryLater, Undeliverable
from bot.channels.slack.api import BURST
from bot.domain.chat import Address, Button, File, Kind, Outbound
from bot.domain.markdown import fence
from tests.fakes.slack import FakeSlack
from tests.fakes.waiting import until

DM, THREAD = Address("slack", "D1"), Address("slack", "D1", "1.1")
BUTTONS = (Button("Run now", "run", "primary"), Button("Save for later", "save"))
LINES = [f"line {number} a_b <host> & *x* 🙂" for number in range(300)]


@pytest.fixture
async def slack():
    """Sending is the same on both transports."""
    async with FakeSlack() as slack:
        yield slack


async def deliver(channel, message):
    return [await channel.send(part) for part in channel.split(message)][-1]


def shown(slack, thread=None):
    return [each.text for each in slack.messages(thread=thread)]


@pytest.mark.parametrize("kind", [Kind.REPLY, Kind.STATUS])
async def test_text_stays_text_and_notifies_nobody(slack, channel, kind):
    words = "<!channel> <@U1> @here <host> a_b_c & :smile: https://example.com/?a=1&b=2."
    await deliver(channel, Outbound(DM, f"{words}\n\n{fence(f'  *{words}* &amp; ```')}", kind=kind))
    assert shown(slack) == [f"{words}\n  *{words}* &amp; ```"]
    assert slack.notified == []
    [call] = slack.called("chat.postMessage")
    assert call["unfurl_links"] is call["unfurl_media"] is False
    assert call["blocks"][0]["type"] == ("context" if kind is Kind.STATUS else "rich_text")


async def test_a_long_plan_loses_nothing_and_has_its_buttons_last(slack, channel):
    code = "\n".join(f"   {line}" for line in LINES)
    text = f"# Plan\n\n1. Write it.\n   ```diff\n{code}\n   ```\n2. Reload."
    await deliver(channel, Outbound(DM, text, BUTTONS, File("plan.md", "whole")))
    file, *parts = slack.messages()
    assert file.file == ("plan.md", "whole")
    assert "\n".join(each.text for each in parts) == "\n".join(["Plan", "", "1. Write it.", *LINES, "2. Reload."])
    assert [each.buttons for each in parts] == [[]] * (len(parts) - 1) + [["Run now", "Save for later"]]
    continued = [each.blocks[0]["elements"][0] for each in parts[1:] if "line" in each.text]
    assert {code.get("language") for code in continued} == {"diff"}


async def test_many_long_buttons_fit(slack, channel):
    await deliver(channel, Outbound(DM, "", tuple(Button("🙂" * 99, str(number)) for number in range(30))))
    assert len(slack.messages()[0].buttons) == 30


async def test_blocks_that_slack_finds_too_long_are_cut_smaller_and_sent_once(slack, channel):
    slack.longest_blocks = 1000
    [part] = channel.split(Outbound(DM, fence("\n".join(LINES[:70])), BUTTONS))
    sending = asyncio.create_task(channel.send(part))
    while not slack.messages():
        await asyncio.sleep(0)
    slack.fail("chat.postMessage", 502)
    with pytest.raises(RetryLater):
        await sending
    ref = await channel.send(part)
    assert slack.messages()[-1].buttons
    await channel.remove_buttons(ref, part)
    assert "\n".join(shown(slack)) == "\n".join(LINES[:70])
    assert not any(each.buttons for each in slack.messages())


async def test_refused_formatting_goes_as_plain_text(slack, channel):
    slack.fail("chat.postMessage", "invalid_blocks")
    await deliver(channel, Outbound(DM, "**card**", BUTTONS))
    assert (shown(slack), len(slack.messages()[0].buttons)) == (["card"], 2)


async def test_a_file_goes_as_messages_where_uploads_are_off(slack, channel):
    slack.fail("files.getUploadURLExternal", "missing_scope")
    await deliver(channel, Outbound(DM, "card", BUTTONS, File("plan.md", "# *whole*")))
    assert shown(slack) == ["plan.md\n# *whole*", "card"]


async def test_edits_replace_text_and_buttons_and_outlive_a_deleted_message(slack, channel):
    ref = await channel.send(Outbound(DM, "one", BUTTONS))
    two = Outbound(DM, "two @here", BUTTONS[:1])
    assert await channel.edit(ref, two) == ref
    assert slack.messages()[0].buttons == ["Run now"]
    await channel.remove_buttons(ref, two)
    assert (shown(slack), slack.messages()[0].buttons, slack.notified) == (["two @here"], [], [])
    await channel.remove_buttons("5.5", two)
    assert await channel.edit("5.5", Outbound(DM, "three")) == slack.messages()[1].ts


async def test_a_message_can_be_replaced_by_a_file_and_back(slack, channel):
    ref = await channel.edit(await channel.send(Outbound(DM, "one", BUTTONS)), Outbound(DM, "", file=File("a", "")))
    await channel.edit(ref, Outbound(DM, "two"))
    assert [each.file or each.text for each in slack.messages()] == [("a", "\n"), "two"]


@pytest.mark.parametrize("failure", [500, 502, 200, 404, "internal_error", "token_revoked"])
async def test_passing_trouble_is_retried_later(slack, channel, failure):
    slack.fail("chat.postMessage", failure)
    with pytest.raises(RetryLater):
        await channel.send(Outbound(DM, "hello"))
    assert len(slack.called("chat.postMessage")) == 1


@pytest.mark.parametrize("failure", ["not_in_channel", "is_archived", "channel_not_found"])
async def test_a_closed_chat_is_undeliverable(slack, channel, failure):
    slack.fail("chat.postMessage", failure)
    with pytest.raises(Undeliverable, match=failure):
        await channel.send(Outbound(DM, "hello"))


async def test_after_a_429_only_that_chat_gets_no_calls(slack, channel):
    slack.agent = True
    slack.fail("chat.postMessage", 429, retry_after=35)
    with pytest.raises(RetryLater) as caught:
        await channel.send(Outbound(DM, "hello"))
    await channel.working(THREAD, "draft")
    waiting = asyncio.create_task(channel.ready(THREAD))
    with pytest.raises(RetryLater):
        await channel.edit("1.1", Outbound(THREAD, "hello"))
    await channel.send(Outbound(Address("slack", "D2"), "hello"))
    assert (caught.value.seconds, slack.too_early, waiting.done()) == (35, [], False)
    waiting.cancel()


async def test_a_chat_gets_a_burst_and_then_has_to_wait(channel):
    turns = [asyncio.create_task(channel.ready(DM)) for _ in range(BURST + 20)]
    await asyncio.gather(*turns[:BURST], channel.ready(Address("slack", "D2")))
    assert not turns[-1].done()
    for turn in turns:
        turn.cancel()


async def test_a_draft_is_replaced_by_the_one_reply(slack, channel, desk):
    slack.agent = True
    thread = await slack.say("hi", chat="C1", mention=True)
    address = desk.inbox[0].address
    await channel.working(address, "Tell <")
    await until(lambda: slack.messages("C1", thread) and slack.statuses)
    assert slack.statuses == {("C1", thread): "processing"}
    await channel.working(address, "Tell <!channel> @here")
    await until(lambda: slack.messages("C1", thread)[0].text.replace("\u200b", "") == "Tell <!channel> @here")
    slack.fail("chat.delete", 502)
    await channel.send(Outbound(address, "Done."))
    await channel.rest(address)
    await until(lambda: slack.statuses == {("C1", thread): "active"})
    assert ([each.text for each in slack.messages("C1", thread)], slack.notified) == (["Done."], [])


async def test_a_stream_that_is_slow_to_start_neither_delays_nor_doubles_the_reply(slack, channel):
    slack.agent, slack.stalled["chat.startStream"] = True, asyncio.Event()
    await channel.working(THREAD, "Done.")
    await until(lambda: slack.called("chat.startStream"))
    await channel.send(Outbound(THREAD, "Done."))
    await channel.rest(THREAD)
    slack.stalled["chat.startStream"].set()
    await until(lambda: slack.statuses == {("D1", "1.1"): "active"})
    assert shown(slack, "1.1") == ["Done."]


async def test_agent_features_switch_off_where_the_workspace_lacks_them(slack, running):
    async with running(slack) as channel:
        await channel.working(THREAD, "draft")
        await until(lambda: slack.called("agents.sessions.setStatus"))
        await channel.send(Outbound(THREAD, "Done."))
        await channel.working(Address("slack", "D1", "2.2"), "draft")
    assert len(slack.called("chat.startStream")) == len(slack.called("agents.sessions.setStatus")) == 1
    assert shown(slack, "1.1") == ["Done."]


async def test_a_direct_chats_status_hangs_on_the_question_and_its_button_stops_that_chat(slack, channel, desk):
    slack.agent = True
    question = await slack.say("why is it slow?")
    await channel.send(Outbound(DM, "Exploring."))
    await channel.working(DM, "It is")
    await until(lambda: slack.statuses == {("D1", question): "processing"})
    stop = {"type": "agent_session_stopped", "channel": "D1", "user": "U1", "event_ts": "2.2"}
    await slack.event(stop | {"thread_ts": question})
    assert (desk.inbox[-1].text, desk.inbox[-1].address) == ("/stop", DM)
    await until(lambda: slack.statuses == {("D1", question): "active"})
    assert not slack.called("chat.startStream") and not slack.lines


async def test_without_agents_a_line_shows_the_work_in_the_persons_language(slack, channel):
    slack.users["U1"] = ("ops", "cs-CZ")
    await slack.say("hello")
    await slack.say("/plan tidy")
    first = await channel.send(Outbound(DM, "Exploring."))
    await channel.working(DM)
    await until(lambda: slack.lines == {("D1", first): "pracuje…"})
    await channel.rest(DM)
    await until(lambda: slack.lines == {("D1", first): ""})


async def test_the_line_comes_back_after_a_message_in_its_thread(slack, channel):
    await channel.working(THREAD)
    await until(lambda: slack.lines)
    await channel.send(Outbound(THREAD, "Looking.", kind=Kind.STATUS))
    await until(lambda: slack.lines == {("D1", "1.1"): "is working…"})
