from bot.channels.telegram import polling
from tests.fakes.waiting import free_port, until


def names(message):
    return [file.name for file in message.attachments]


async def test_files_that_arrive_one_by_one_are_one_message_with_their_caption(telegram, start, desk):
    telegram.send_album({"a.log": b"a"}, chat=-5, media_group_id="g")
    await start()
    await until(lambda: telegram.called("getUpdates"))
    telegram.send_album({"b.log": b"b", "c.log": b"c"}, "/plan@ourbot compare", chat=-5, media_group_id="g")
    telegram.send_album({"other.log": b"x", "people.log": b"y"}, "for somebody else", chat=-5)
    telegram.say("next")
    assert await desk.texts(2) == ["/plan compare", "next"]
    assert names(desk.messages[0]) == ["a.log", "b.log", "c.log"]


async def test_a_full_batch_does_not_cut_an_album(telegram, start, desk, monkeypatch):
    monkeypatch.setattr(polling, "BATCH", 3)
    telegram.say("one")
    telegram.say("two")
    telegram.send_album({"a.log": b"a", "b.log": b"b"}, "both")
    await start()
    assert await desk.texts(3) == ["one", "two", "both"]
    assert names(desk.messages[2]) == ["a.log", "b.log"]


async def test_by_webhook_a_group_loses_no_file_behind_the_caption(telegram, start, desk):
    place = f"127.0.0.1:{free_port()}"
    await start(webhook={"url": f"http://{place}/hook", "listen": place, "secret": "s3cret"})
    await until(lambda: telegram.listening)
    telegram.send_album({"a.log": b"a"}, "@ourbot compare", chat=-5, media_group_id="g")
    telegram.send_album({"b.log": b"b"}, chat=-5, media_group_id="g")
    assert [await telegram.post_to_webhook() for _ in range(2)] == [200, 200]
    assert list(map(names, desk.messages)) == [["a.log"], ["b.log"]]
