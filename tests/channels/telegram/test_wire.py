"""A whole conversation, held against aiogram's models, which are generated from the Bot API's documentation."""

import pytest
from aiogram import methods, types
from pydantic import BaseModel, ValidationError

from bot.bus import typing
from bot.channels.telegram import activity, menu
from tests.fakes.model import Reply, call
from tests.fakes.rig import plan
from tests.fakes.telegram import FakeTelegram
from tests.fakes.waiting import until

REPORT = "# Disks\n\n| a | b |\n|---|---|\n| <1> | 🙂 & |\n\n> **so** [see](https://example.org)\n\n```sh\n" + (
    "df -h <here> 🙂\n" * 400 + "```"
)


@pytest.fixture(autouse=True)
def quick_signs(monkeypatch):
    for module, names in ((typing, "FIRST REFRESH"), (activity, "TICK DRAFT"), (menu, "PAUSE")):
        for name in names.split():
            monkeypatch.setattr(module, f"{name}_SECONDS", 0.01)


def unknown_fields(value):
    if isinstance(value, list):
        return [name for each in value for name in unknown_fields(each)]
    if not isinstance(value, BaseModel):
        return []
    return [*(value.model_extra or ()), *unknown_fields([each for _, each in value])]


def check(method, params):
    if method == "sendDocument":  # the upload itself is the library's business
        params = {name: value for name, value in params.items() if not isinstance(value, tuple)} | {"document": "x"}
    assert not unknown_fields(getattr(methods, method[0].upper() + method[1:]).model_validate(params))
    assert set(params.get("allowed_updates", ())) <= set(types.Update.model_fields)


@pytest.mark.parametrize(
    "params",
    [
        {"chat_id": 1},
        {"chat_id": 1, "text": "x", "silent": True},
        {"chat_id": 1, "text": "x", "reply_markup": {"a": 1}},
    ],
)
def test_the_check_notices_what_is_missing_or_unknown(params):
    with pytest.raises((AssertionError, ValidationError)):
        check("sendMessage", params)


async def test_every_call_and_update_fits_the_bot_api(bot, library, monkeypatch):
    telegram, push, updates = bot.telegram, bot.telegram.push, []
    monkeypatch.setattr(telegram, "push", lambda update: (updates.append(update), push(update)))
    await bot.start(telegram=telegram.config(library=library))
    (bot.workspace / "notes.txt").write_text("some notes")
    log = telegram.add_file(b"boom") | {"file_name": "app.log"}
    await bot.say("", call("send_file", path="notes.txt"), REPORT, document=log, caption="read this")
    looks = [call("list_dir", path=path) for path in (".", "plans")]
    card = (await bot.say("/plan record a run", *looks, plan("record", bot.counted()), chat=-5, thread=7, user=1)).last
    await bot.tap(card, "Run now", user=1, thread=7)
    assert bot.count() == 1

    bot.replies[:] = [Reply("One word after another. " * 20, delay=0.1, chunk_delay=0.05, breaks="stall")]
    telegram.say("tell me more")
    await until(lambda: telegram.draft() and telegram.listening)
    telegram.stop_draft()
    await bot.settle()
    assert (bot.chat().last.text, telegram.draft()) == ("Stopped.", None)

    await until(lambda: len(telegram.menus) == 10)
    for each in telegram.calls:
        check(each.method, each.params)
    assert [each for each in telegram.calls if each.status != 200] == []
    served = {name.removeprefix("_api_") for name in vars(FakeTelegram) if name.startswith("_api_")}
    assert served - {each.method for each in telegram.calls} == {"setWebhook", "getWebhookInfo"}
    assert not unknown_fields([types.Update(update_id=1, **update) for update in updates])


@pytest.mark.parametrize("library", ["aiogram"])
async def test_a_webhooks_calls_fit_too(start, telegram):
    await start(webhook={"url": "https://bot.example.org/telegram", "listen": "127.0.0.1:0", "secret": "made-up"})
    await until(lambda: telegram.webhook)
    for each in telegram.calls:
        check(each.method, each.params)
    assert "stopped_message_generation" in telegram.webhook["allowed_updates"]


async def test_no_draft_shows_while_tools_run(bot, monkeypatch):
    monkeypatch.setattr(typing, "FIRST_SECONDS", 0.7)  # the remark goes out before its draft is first seen
    await bot.start()
    look = Reply("I will look at the folder first.", calls=[("list_dir", {"path": "."})])
    bot.replies[:] = [look, Reply(delay=60)]
    bot.telegram.say("what is here?")
    await until(lambda: bot.telegram.called("sendChatAction"))
    assert (bot.chat()[0].text, bot.telegram.draft()) == (look.text, None)
