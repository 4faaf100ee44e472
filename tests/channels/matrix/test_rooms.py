"""What is particular to Matrix, against a real Synapse."""

import uuid

import nio
import pytest
from aiohttp import test_utils, web

from bot.bus.channel import RetryLater, Undeliverable
from bot.channels.matrix import api, content
from bot.domain.chat import Address, Button, File, Origin, Outbound
from bot.domain.problem import Problem
from tests.fakes.waiting import until

YES = (Button("Yes", "q:0"),)


async def send(channel, address, *message, **more):
    return [await channel.send(part) for part in channel.split(Outbound(address, *message, **more))][-1]


async def test_in_a_group_it_reads_only_what_is_said_to_it(matrix, serving, tray):
    jana, petr = matrix.jana, matrix.petr
    async with serving(matrix=matrix.config()) as channel:
        room = await jana.room(petr)
        root = await jana.say(room, "lunch?")
        await jana.say(room, "not for the bot", root)
        await jana.say(room, "planbot: look", root)
        await jana.say(room, "petr: you too", root, **{"m.mentions": {"user_ids": [petr.id]}})
        await jana.send(room, {"msgtype": "m.notice", "body": "/status"})
        await jana.say(room, "/malformed", **{"m.new_content": 7})
        await send(channel, Address("matrix", room, root), "Looking.")
        assert (await jana.sees("Looking.")).thread == root
        await send(channel, Address("matrix", room), "Done.")
        done = await jana.sees("Done.")
        await jana.say(room, "why?", **{"m.relates_to": {"m.in_reply_to": {"event_id": done.id}}})
        await jana.say(room, "thanks", done.id)
        await tray.gets("thanks")
    async with serving(matrix=matrix.config()):
        await petr.say(room, "go on", root)
        await tray.gets("go on")
    heard = [(each.text, each.address.thread, each.quoted, each.private) for each in tray.stored.values()]
    wanted = [("look", root, ""), ("why?", "", "Done."), ("thanks", "", ""), ("go on", root, "")]
    assert heard == [(*each, False) for each in wanted]


async def test_a_reaction_means_what_the_bots_own_message_offered(matrix, serving, tray):
    jana, petr = matrix.jana, matrix.petr
    async with serving(matrix=matrix.config()) as channel:
        address = Address("matrix", room := await jana.room(petr, encrypted=True))
        ref = await send(channel, address, "First?", YES)
        card = await petr.sees("First?")
        assert await until(lambda: petr.reactions) == [(card.id, card.buttons["Yes"])]
        await channel.edit(ref, *channel.split(Outbound(address, "Second?", (Button("Yes", "other:0"),))))
        assert (await petr.sees("Second?")).id != card.id
        lookalike = await jana.say(room, "Pizza?", **{content.BUTTONS: content.reactions(YES)})
        await petr.react(room, lookalike, card.buttons["Yes"])
        await petr.react(room, card.id, "👍")
        tap = await petr.react(room, card.id, "1\u20e3")
        assert (await tray.gets("q:0")).sender.id == petr.id
        assert list(tray.stored) == [tap]


async def test_it_catches_up_after_an_absence_but_not_on_history(matrix, serving, tray, monkeypatch):
    monkeypatch.setitem(api._FILTER["room"], "timeline", {"limit": 3})
    jana = matrix.jana
    room = (await jana.client.room_create()).room_id
    await until(lambda: room in jana.client.rooms)
    await jana.say(room, "before the invitation")
    await jana.client.room_invite(room, matrix.bot)
    first = await jana.say(room, "0")
    async with serving(matrix=matrix.config()):
        await tray.gets("0")
        tray.is_full = True
        await jana.say(room, "1")
        await until(lambda: tray.refused)
    for number in range(2, 8):
        await jana.say(room, str(number))
    edit = {"m.relates_to": {"rel_type": "m.replace", "event_id": first}}
    await jana.say(room, "* 8", **edit, **{"m.new_content": {"msgtype": "m.text", "body": "8"}})
    tray.is_full = False
    async with serving(matrix=matrix.config()):
        assert (await tray.gets("8")).origin is Origin.EDITED
    assert tray.texts == list("012345678")

    tray.stored.clear()
    async with serving(matrix=matrix.config(), state_dir="another"):
        await jana.say(room, "new")
        await tray.gets("new")
    assert tray.texts == ["new"]


@pytest.mark.parametrize("encrypted", [False, True])
async def test_files_and_the_largest_messages_pass_both_ways(matrix, serving, tray, encrypted):
    jana = matrix.jana
    async with serving(matrix=matrix.config()) as channel:
        address = Address("matrix", room := await jana.room(encrypted=encrypted))
        await jana.share(room, "a.log", b"theirs")
        assert await channel.download((await tray.gets("")).attachments[0]) == b"theirs"
        await send(channel, address, "", file=File("plan.md", "ours"))
        assert await jana.download(await jana.sees("plan.md")) == b"ours"
        for text in ("語" * 4000, "\x01" * 4000, "**<** " * 1500):
            part = channel.split(Outbound(address, text))[0]
            await channel.edit(await channel.send(part), part)


async def test_a_send_whose_answer_was_lost_is_not_repeated(matrix, serving, monkeypatch):
    async def unanswered(*arguments):
        monkeypatch.undo()
        await api.Api.send(*arguments)
        raise RetryLater("timed out")

    async with serving(matrix=matrix.config()) as channel:
        address = Address("matrix", await matrix.jana.room())
        monkeypatch.setattr(api.Api, "send", unanswered)
        with pytest.raises(RetryLater):
            await send(channel, address, "same")
        for text in ("same", "same", "end"):
            await send(channel, address, text)
        await matrix.jana.sees("end")
        assert [message.text for message in matrix.jana.messages] == ["same", "same", "end"]
        await matrix.jana.client.room_kick(address.chat, matrix.bot)
        with pytest.raises(Undeliverable):
            await send(channel, address, "anybody?")


@pytest.mark.parametrize(("status", "seconds"), [(429, 1.5), (502, None)])
async def test_a_busy_server_is_tried_again_later(configure, status, seconds):
    async def refuse(_request):
        limited = {"errcode": "M_LIMIT_EXCEEDED", "error": "Too Many Requests", "retry_after_ms": 1500}
        return web.json_response(limited, status=status) if seconds else web.Response(text="<html>", status=status)

    async with test_utils.RawTestServer(refuse) as server:
        settings = {"homeserver": str(server.make_url("/")), "user": "@bot:localhost", "token": "t"}
        device = api.Api(configure(matrix=settings).platforms["matrix"])
        with pytest.raises(RetryLater) as refusal:
            await device.identify()
        await device.close()
    assert refusal.value.seconds == seconds


async def test_a_second_process_and_anothers_token_are_refused(matrix, serving):
    async with serving(matrix=matrix.config()):
        for settings, fault in ((matrix.config(), "in_use"), (matrix.config(user=matrix.jana.id), "wrong_user")):
            with pytest.raises(Problem, match=fault):
                async with serving(matrix=settings):
                    pass


async def test_a_card_does_not_go_to_a_room_that_others_can_read(matrix, serving):
    jana, petr = matrix.jana, matrix.petr
    async with serving(matrix=matrix.config()) as channel:
        room = await petr.room()
        await petr.client.room_put_state(room, "m.room.history_visibility", {"history_visibility": "world_readable"})
        await petr.client.room_invite(room, jana.id)
        await petr.client.room_leave(room)
        rooms = channel._api.client.rooms
        await until(lambda: jana.id in rooms[room].users and petr.id not in rooms[room].users)
        assert (await channel.private_chat(jana.id)).chat != room


async def test_a_room_that_the_bot_was_put_out_of_is_no_private_chat(matrix, serving):
    async with serving(matrix=matrix.config()) as channel:
        room = await matrix.jana.room()
        await until(lambda: room in channel._api.client.rooms)
        await matrix.jana.client.room_kick(room, matrix.config()["user"])
        await until(lambda: room not in channel._api.client.rooms)
        assert (await channel.private_chat(matrix.jana.id)).chat != room


async def test_a_malformed_encrypted_event_holds_up_no_other(matrix, serving, tray):
    jana = matrix.jana
    async with serving(matrix=matrix.config()) as channel:
        room = await jana.room(encrypted=True)
        await jana.say(room, "first")
        await tray.gets("first")
        posing = {"type": "m.room.member", "state_key": matrix.petr.id, "content": {"membership": "join"}}
        for payload in (
            posing,
            {"type": "m.room.message", "unsigned": 5, "content": {"msgtype": "m.text", "body": "x"}},
        ):
            content = jana.client.olm.group_encrypt(room, payload)
            request = nio.Api.room_send(jana.client.access_token, room, "m.room.encrypted", content, uuid.uuid4())
            assert (await jana.client.send(*request)).ok
        await jana.say(room, "second")
        await tray.gets("second")
        assert matrix.petr.id not in channel._api.client.rooms[room].users
