import pytest
from aiogram.types import RichMessage
from hypothesis import given
from hypothesis import strategies as st

from bot.channels.telegram.entities import marked_up
from bot.channels.telegram.updates import Identity, read
from bot.domain.chat import Origin
from tests.fakes.telegram import BOT, FakeTelegram


def heard(text, **fields):
    telegram = FakeTelegram()
    telegram.say(text, **fields)
    return read(telegram.pending[0], Identity(BOT["id"], BOT["username"]), 0)


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("/plan@OurBot tidy", ("/plan tidy", False)),
        ("/stop", ("/stop", False)),
        ("@ourbot, plan tidy", ("plan tidy", True)),
        ("@OURBOT /stop@ourbot", ("/stop", True)),
        ("ask @ourbot about it", ("ask @ourbot about it", False)),
        ("/stop@otherbot", None),
        ("@ourbot_two run it", None),
        ("mail@ourbot.example", None),
        ("/etc/hosts is broken", None),
        ("run it", None),
    ],
)
def test_in_a_group_only_what_addresses_us_counts(said, expected):
    message = heard(said, chat=-5)
    assert (message and (message.text, message.mention)) == expected


def test_a_reply_to_us_counts_and_carries_the_quote():
    card = {"from": BOT, "text": "Run it now?"}
    assert heard("yes", chat=-5, reply_to_message=card).quoted == "Run it now?"
    assert heard("yes", chat=-5, reply_to_message=card, quote={"text": "now"}).quoted == "now\n\nRun it now?"
    assert heard("yes", chat=-5, reply_to_message={"from": {"id": 9}, "text": "Lunch?"}) is None
    assert heard("yes", chat=-5, thread=7, reply_to_message={"from": BOT, "forum_topic_created": {}}) is None


def test_a_chain_of_replies_is_no_topic():
    assert heard("/stop", chat=-5, message_thread_id=3).address.thread == ""


@pytest.mark.parametrize(
    ("fields", "origin"),
    [
        ({}, Origin.TYPED),
        ({"edit_date": 5}, Origin.EDITED),
        ({"forward_origin": {"type": "hidden_user"}}, Origin.FORWARDED),
        ({"via_bot": BOT}, Origin.FORWARDED),
        ({"voice": {"file_id": "v"}}, Origin.SPOKEN),
        ({"sender_chat": {"id": -5}, "from": {"id": 9, "is_bot": True}}, Origin.ANONYMOUS),
    ],
)
def test_only_typed_words_count_as_typed(fields, origin):
    assert heard("run it", **fields).origin is origin


def test_an_edit_is_a_repeat_only_if_it_changes_nothing():
    assert heard("a").id == heard("a", edit_date=5).id != heard("b", edit_date=5).id


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def test_a_rich_message_keeps_its_words_marks_and_files():
    cells = [[{"text": text, "align": "left", "valign": "top"} for text in row] for row in (["a", "b"], ["1", "2"])]
    photo = {"file_id": "p", "file_unique_id": "p", "width": 9, "height": 9}
    blocks = [
        paragraph({"type": "bot_command", "text": "/plan@ourbot", "bot_command": "plan"}, " move it"),
        {"type": "list", "items": [{"label": "1.", "blocks": [paragraph("to ", {"type": "code", "text": "8081"})]}]},
        {"type": "table", "cells": cells},
        {"type": "blockquote", "blocks": [paragraph({"type": "bold", "text": "run it"})]},
        {"type": "pre", "text": "ls\0", "language": "sh"},
        {"type": "collage", "blocks": [{"type": "photo", "photo": [photo], "caption": {"text": "the error"}}]},
    ]
    RichMessage.model_validate({"blocks": blocks})
    message = heard("", chat=-5, rich_message={"blocks": blocks})
    assert (
        message.text == "/plan move it\n1. to `8081`\n| a | b |\n| 1 | 2 |\n> run it\n```sh\nls\ufffd\n```\nthe error"
    )
    assert [file.ref for file in message.attachments] == ["p"]
    assert heard("", rich_message={"blocks": [{"type": "divider"}]}).text == "[rich_message]"


@pytest.mark.parametrize(
    ("text", "entities", "expected"),
    [
        ("run it", [("blockquote", 0, 6)], "> run it"),
        ("a\nrun it\nwhy?", [("expandable_blockquote", 0, 8)], "> a\n> run it\nwhy?"),
        ("/execute", [("code", 0, 8)], "`/execute`"),
        ("😀 ls -l ok", [("code", 3, 5), ("bold", 9, 2)], "😀 `ls -l` ok"),
        ("see a\n b end", [("pre", 4, 4)], "see \n```\na\n b\n```\n end"),
        ("run it", [("code", 0, 6), ("blockquote", 0, 6)], "> `run it`"),
        ("run it", [("strikethrough", 0, 6)], "~~run it~~"),
        ("docs", [("text_link", 0, 4)], "[docs](https://example.org)"),
    ],
)
def test_marks_are_put_back(text, entities, expected):
    spelt = [{"type": kind, "offset": at, "length": n, "url": "https://example.org"} for kind, at, n in entities]
    assert heard(text, entities=spelt).text == expected


KINDS = st.sampled_from(["code", "pre", "blockquote", "strikethrough", "bold"])
ENTITY = st.fixed_dictionaries({"type": KINDS, "offset": st.integers(0, 30), "length": st.integers(0, 30)})


@given(st.text("abc \n", max_size=30), st.lists(ENTITY, max_size=5))
def test_no_arrangement_of_entities_loses_a_letter(text, entities):
    assert list(filter(str.isalpha, marked_up(text, entities))) == list(filter(str.isalpha, text))


def test_attachments_locale_and_unstorable_text():
    sizes = [{"file_id": name, "width": side, "height": side} for name, side in (("s", 9), ("l", 900), ("m", 90))]
    assert heard("", photo=sizes).attachments[0].ref == "l"
    assert heard("", voice={"file_id": "v"}).attachments[0].voice
    assert heard("", sticker={"emoji": "👍"}).text == "[sticker]"
    assert heard("", new_chat_title="x") is None
    assert heard("a\0\ud83d").text == "a\ufffd\ufffd"
    assert heard("ahoj", **{"from": {"id": 1, "language_code": "cs"}}).sender.locale == "cs"
