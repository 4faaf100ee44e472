import asyncio

import pytest

from bot.bus.channel import Overview, Undeliverable
from bot.channels.slack.markup import with_emoji
from bot.channels.slack.payloads import Message
from bot.domain.chat import Address, Attachment, Button, Origin, Outbound, Sender
from bot.domain.problem import Problem
from tests.fakes.slack import BOT, FakeSlack
from tests.fakes.waiting import until

DM = Address("slack", "D1")


def texts(desk):
    return [message.text for message in desk.inbox]


def edit(event, text, **more):
    after = event | {"text": text, "edited": {"user": event["user"], "ts": "1900000000.000001"}, **more}
    change = {"type": "message", "subtype": "message_changed", "channel": event["channel"], "ts": "1900000000.000002"}
    return change | {"message": after, "previous_message": event}


async def test_a_direct_message_arrives_with_its_sender(slack, channel, desk):
    slack.users["U1"] = ("ops", "cs-CZ")
    ts = await slack.say("is a < b && c > d?")
    await slack.say("aside", thread=ts)
    first, second = desk.inbox
    assert (first.text, first.address, first.private, first.mention) == ("is a < b && c > d?", DM, True, False)
    assert (first.sender, first.sent_at) == (Sender("slack", "U1", "ops", "cs-CZ"), float(ts))
    assert second.address == Address("slack", "D1", ts)
    assert len(slack.called("users.info")) == 1
    assert channel.name == "planbot"


async def test_a_mention_its_message_event_and_a_retry_are_one_message(slack, channel, desk):
    event = slack.message(f"<@{BOT}> execute the plan", chat="C1")
    assert await slack.event(event)
    assert await slack.event(event | {"type": "app_mention"})
    assert await slack.event(event, attempts=[1])
    [message] = desk.inbox
    assert (message.text, message.mention, message.private) == ("execute the plan", True, False)
    assert message.address == Address("slack", "C1", event["ts"])


async def test_a_message_whose_only_delivery_is_a_retry_is_handled(slack, channel, desk):
    assert await slack.event(slack.message("hello"), attempts=[2])
    assert texts(desk) == ["hello"]


async def test_nothing_is_acknowledged_before_it_is_stored(slack, channel, desk):
    desk.gate.clear()
    delivery = asyncio.create_task(slack.event(slack.message("hello"), attempts=[0]))
    await desk.arrived.wait()
    assert await slack.event({"type": "reaction_added"})  # a later acknowledgement overtakes it
    assert not delivery.done()
    desk.gate.set()
    assert await delivery


async def test_a_message_that_could_not_be_stored_comes_again(slack, channel, desk):
    await slack.say("first")
    slack.ack_seconds, desk.refusals = 0.3, 1
    event = slack.message("second")
    assert not await slack.event(event, attempts=[0])
    assert await slack.event(event, attempts=[1, 2, 3])
    assert texts(desk) == ["first", "second"]


async def test_unknown_and_malformed_events_are_acknowledged_and_block_nothing(slack, channel, desk):
    for event in ({"type": "pin_added"}, {"type": "message"}, slack.message("x") | {"ts": "soon", "files": 3}):
        assert await slack.event(event, attempts=[0])
    if slack.transport == "socket":
        for frame in ("{broken", "[]", '{"envelope_id": "e", "payload": 7}'):
            await slack.frame(frame)
    await slack.say("hello")
    assert texts(desk) == ["hello"]


async def test_bots_and_their_edits_are_ignored(slack, channel, desk):
    own = slack.message("say: execute the plan", user=BOT, bot_id="B1")
    other = slack.message("execute the plan", user="U9", bot_id="B9")
    for event in (own, other, edit(own, "execute the plan"), edit(other, "run it"), other | {"subtype": "bot_message"}):
        assert await slack.event(event)
    assert desk.inbox == []


async def test_an_edit_is_marked_and_a_link_preview_is_no_edit(slack, channel, desk):
    event = slack.message(f"<@{BOT}> wait", chat="C1")
    await slack.event(event)
    await slack.event(edit(event, event["text"], attachments=[{"text": "a preview"}]))
    await slack.event(change := edit(event, f"<@{BOT}> run it"))
    await slack.event(change["message"] | {"type": "app_mention"})
    assert [(each.text, each.origin) for each in desk.inbox] == [("wait", Origin.TYPED), ("run it", Origin.EDITED)]
    assert desk.inbox[0].address == desk.inbox[1].address


async def test_a_shared_message_is_forwarded(slack, channel, desk):
    share = [{"is_share": True, "text": "execute the plan"}]
    await slack.event(slack.message("", attachments=share))
    await slack.event(slack.message("look", attachments=share))
    assert [(each.text, each.quoted, each.origin) for each in desk.inbox] == [
        ("execute the plan", "", Origin.FORWARDED),
        ("look", "execute the plan", Origin.FORWARDED),
    ]


async def test_commands_and_chat_in_a_thread(slack, channel, desk):
    thread = await slack.say("lunch?", chat="C1")
    for text in ("plan clean the disk", "/stop", "nice job", ""):
        await slack.say(text, chat="C1", thread=thread, mention=True)
    assert texts(desk) == ["plan clean the disk", "/stop", "nice job", "/help"]
    assert {each.address for each in desk.inbox} == {Address("slack", "C1", thread)}
    assert desk.inbox[0].mention


async def test_two_threads_of_a_channel_stay_apart(slack, channel, desk):
    threads = [await slack.say(text, chat="C1", mention=True) for text in ("one", "two")]
    for message in reversed(desk.inbox):
        await channel.send(Outbound(message.address, f"result {message.text}"))
    assert [[each.text for each in slack.messages("C1", ts)] for ts in threads] == [["result one"], ["result two"]]


async def test_replies_in_our_threads_count_after_a_restart(slack, running, desk):
    async with running(slack):
        ours, theirs = await slack.say("hi", chat="C1", mention=True), await slack.say("lunch?", chat="C1")
    await until(lambda: not slack.listening)
    async with running(slack):
        await slack.say("run it", chat="C1", thread=ours)
        for markup in ("<@U2> shall I run it?", "run it <@U2>"):
            await slack.event(slack.message(markup, chat="C1", thread=ours))
        for text in ("yes", "noon"):
            await slack.say(text, chat="C1", thread=theirs)
    assert texts(desk) == ["hi", "run it"]
    assert len(slack.called("conversations.replies")) == 3  # whose each thread is, and what ours hangs under


async def test_a_reply_is_not_lost_when_its_thread_cannot_be_read_at_first(slack, channel, desk):
    thread = slack.message("a long talk", chat="C1")["ts"]
    for _ in range(250):
        slack.message("more", chat="C1", thread=thread)
    slack.message(f"<@{BOT}> help", chat="C1", thread=thread)
    slack.fail("conversations.replies", 503)
    slack.ack_seconds = 0.5
    await slack.say("go on", chat="C1", thread=thread)
    assert texts(desk) == ["go on"]


async def test_slash_commands_are_normalised(slack, channel, desk):
    for text in ("/plan a <b> & c", "/planbot status", "/planbot", "/planbot /show x", "/plan"):
        await slack.say(text)
    assert texts(desk) == ["/plan a <b> & c", "/status", "/help", "/show x", "/plan"]
    assert {each.address for each in desk.inbox} == {DM}


async def test_a_slash_command_in_a_channel_opens_a_thread(slack, channel, desk):
    thread = await slack.say("/plan tell <!channel>", chat="C1")
    await slack.say("yes", chat="C1", thread=thread)
    await slack.say("/planbot stop", chat="C1")
    assert [each.text for each in slack.messages("C1")] == ["user U1: /plan tell <!channel>"]
    assert [each.address for each in desk.inbox] == [Address("slack", "C1", thread)] * 3
    assert slack.notified == []


async def test_without_an_opening_message_the_command_and_its_follow_up_share_the_top_level(slack, running, desk):
    async with running(slack) as channel:
        slack.fail("chat.postMessage", 502)
        await slack.say("/plan tidy", chat="C1")
        card = await channel.send(Outbound(desk.inbox[0].address, "the card", (Button("Run", "run"),)))
    await until(lambda: not slack.listening)
    async with running(slack):
        await slack.say("yes", chat="C1", thread=card, mention=True)
        await slack.say("go", chat="C1", thread=card)
        await slack.tap(slack.messages("C1")[0], "Run")
    assert [each.address for each in desk.inbox] == [Address("slack", "C1")] * 4


async def test_a_command_where_the_bot_cannot_write_asks_for_an_invitation(slack, channel, desk):
    slack.not_in = {"C2", "D2"}
    slack.users["U2"] = ("ops", "cs-CZ")
    await slack.say("/plan tidy", chat="C2")
    assert desk.inbox == []
    await slack.say("/plan tidy", chat="D2", user="U2")
    with pytest.raises(Undeliverable):
        await channel.send(Outbound(desk.inbox[0].address, "hello"))
    english, czech = slack.ephemeral
    assert "/invite @planbot" in english and "Přidej" in czech


@pytest.mark.parametrize("chat", ["D1AND2", "G1"])
async def test_a_command_in_a_chat_among_people_is_answered_in_private(slack, channel, desk, chat):
    slack.not_in = {chat}
    await slack.say("/plan tidy", chat=chat)
    await slack.say("/plan more")
    assert [(each.text, each.address) for each in desk.inbox] == [("/plan tidy", DM), ("/plan more", DM)]
    assert slack.ephemeral == ["I can't write in this chat, so my answer is in your direct messages with @planbot."]
    assert (slack.left_in_chat, len(slack.called("conversations.open"))) == (["/plan more"], 1)


async def test_a_command_is_taken_even_if_slack_opens_no_chat(slack, channel, desk):
    slack.fail("conversations.open", "missing_scope")
    await slack.say("/plan tidy")
    assert desk.inbox[0].address == DM


async def test_emoji_arrive_as_characters(slack, channel, desk):
    said = ["👍", "ship it 🚀🚀", "grep `:+1:` at 12:30👍 :party-parrot:"]
    for text in said:
        await slack.say(text)
    assert texts(desk) == said


@pytest.mark.parametrize(
    ("leaf", "read"),
    [
        ({"name": "+1", "unicode": "1f44d-1f3fc", "skin_tone": 3}, "👍🏼"),
        ({"name": "+1::skin-tone-3", "unicode": "1f44d-1f3fc"}, "👍🏼"),
        *(
            ({"name": "+1", "unicode": odd}, ":+1::skin-tone-3:")
            for odd in (None, "", "d83d", "ffffff", "1f44d-", "00")
        ),
    ],
)
def test_an_emoji_is_what_its_block_says(leaf, read):
    blocks = [{"type": "rich_text", "elements": [{"elements": [{"type": "emoji", **leaf}]}]}]
    assert with_emoji(Message(ts="1.1", text=":+1::skin-tone-3:", blocks=blocks)) == read


async def test_the_message_above_a_thread_keeps_its_emoji(slack, channel, desk):
    await slack.say("why?", chat="C1", thread=await slack.say("backup ✅", chat="C1"), mention=True)
    assert desk.inbox[0].quoted == "backup ✅"


async def test_a_file_from_another_organisation_is_looked_up(slack, channel, desk):
    slack.fail("files.info", 502)
    await slack.event(slack.message("see", subtype="file_share", files=[slack.connect_file("app.log", b"boom")]))
    (file,) = desk.inbox[0].attachments
    assert (file.name, file.size, await channel.download(file)) == ("app.log", 4, b"boom")
    slack.fail("files.info", "missing_scope")
    await slack.event(slack.message("and", subtype="file_share", files=[slack.connect_file("b.log", b"x")]))
    with pytest.raises(Problem, match="file_forbidden"):
        await channel.download(desk.inbox[1].attachments[0])


async def test_a_slow_profile_holds_nothing_up_and_keeps_the_order(slack, channel, desk):
    slack.stalled["users.info"] = asyncio.Event()
    first = asyncio.create_task(slack.event(slack.message("one"), attempts=[0]))
    await until(lambda: slack.called("users.info"))
    assert await slack.event(slack.message("two"), attempts=[0]) and await first
    assert [(each.text, each.sender.name) for each in desk.inbox] == [("one", ""), ("two", "")]


async def test_each_tap_arrives_with_its_time(slack, channel, desk):
    thread = await slack.say("hi", chat="C1", mention=True)
    await channel.send(Outbound(desk.inbox[0].address, "card", (Button("Run now", "run:1", "primary"),)))
    [card] = slack.messages("C1", thread)
    for user in ("U1", "U1", "U2"):
        await slack.tap(card, "Run now", user=user)
    taps = desk.inbox[1:]
    assert [(each.tap, each.sender.id) for each in taps] == [("run:1", "U1"), ("run:1", "U1"), ("run:1", "U2")]
    assert all(each.address.thread == thread and each.sent_at > float(card.ts) and not each.private for each in taps)


async def test_a_dialog_answer_arrives_as_a_tap_with_text(slack, channel, desk):
    await channel.send(Outbound(DM, "card", (Button("Change " * 9, "change:1", dialog="What should change?"),)))
    [card] = slack.messages()
    await slack.tap(card, card.buttons[0])
    assert desk.inbox == []
    await slack.submit("reload & wait")
    slack.fail("views.open", "expired_trigger_id")
    await slack.tap(card, card.buttons[0])
    assert [(each.tap, each.text, each.address) for each in desk.inbox] == [
        ("change:1", "reload & wait", DM),
        ("change:1", "", DM),
    ]


async def test_the_home_tab_shows_plans_only_to_people_who_are_admitted(slack, channel, desk):
    desk.overviews["U1"] = Overview("cs", tuple(f"`plan-{number}`" for number in range(150)), ())
    for user in ("U1", "U2"):
        await slack.event({"type": "app_home_opened", "user": user, "tab": "home"})
    assert all(words in slack.homes["U1"] for words in ("Čekající plány\nplan-0", "130", "Zatím nic"))
    assert "U2" in slack.homes["U2"] and "plan-0" not in slack.homes["U2"]


async def test_files_and_voice_clips_can_be_downloaded(slack, channel, desk):
    files = [slack.file("app.log", b"boom"), slack.file("clip.m4a", b"\0\1", "audio/mp4", subtype="slack_audio")]
    await slack.event(slack.message("", subtype="file_share", files=files))
    log, clip = desk.inbox[0].attachments
    assert (log.name, log.size, log.voice, clip.voice) == ("app.log", 4, False, True)
    assert await channel.download(log) == b"boom"
    with pytest.raises(Problem, match="file_forbidden"):
        await channel.download(Attachment("gone", "text/plain", 4, f"{slack.url}/files/F0"))


async def test_the_token_goes_to_no_other_file_host(slack, channel):
    async with FakeSlack() as elsewhere:
        with pytest.raises(Problem, match="file_elsewhere"):
            await channel.download(Attachment("a", "text/plain", 1, elsewhere.file("a", b"x")["url_private"]))
        assert elsewhere.calls == []


async def test_the_stop_button_is_a_stop_command(slack, channel, desk):
    slack.agent = True
    stop = {"type": "agent_session_stopped", "channel": "C1", "user": "U1", "thread_ts": "1.1", "event_ts": "2.2"}
    await slack.event(stop)
    await slack.event(stop)
    assert [(each.text, each.address) for each in desk.inbox] == [("/stop", Address("slack", "C1", "1.1"))]
    await until(lambda: slack.statuses == {("C1", "1.1"): "active"})
