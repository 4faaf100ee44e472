"""What every plug-in must do. Each has a class here that plays one person on its platform."""

import asyncio
import re
import time
from dataclasses import replace

import pytest

from bot.approvals.rights import People
from bot.channels.plugin import configured, installed
from bot.config import additions
from bot.domain.chat import Address, Button, File, Origin, Outbound
from bot.domain.problem import Problem
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.waiting import until

BUTTONS = (Button("Run now", "0123456789abcdef:0", "primary"), Button("Reject", "0123456789abcdef:1"))


class OnTelegram:
    name, user, secret = "telegram", "1", "token"

    def __init__(self, server):
        self.server, self.settings, self.messages = server, server.config(), server.messages

    async def arrive(self):
        await until(lambda: self.server.listening)

    async def say(self, text):
        self.server.say(text)

    async def tap(self, message, label):
        self.server.tap(message, label)


class OnSlack(OnTelegram):
    name, user, secret = "slack", "U1", "bot_token"

    async def say(self, text):
        await self.server.say(text)

    async def tap(self, message, label):
        await self.server.tap(message, label)


class OnMatrix:
    name, secret = "matrix", "token"

    def __init__(self, accounts):
        self._person, self.user, self.settings = accounts.jana, accounts.jana.id, accounts.config()
        self.tap = self._person.tap

    async def arrive(self):
        self._room = await self._person.room(encrypted=True)

    async def say(self, text):
        await self._person.say(self._room, text)

    def messages(self):
        return self._person.messages


@pytest.fixture
async def on_telegram():
    async with FakeTelegram() as server:
        yield OnTelegram(server)


@pytest.fixture
async def on_slack():
    async with FakeSlack("socket") as server:
        yield OnSlack(server)


@pytest.fixture
def on_matrix(matrix):
    return OnMatrix(matrix)


@pytest.fixture(params=list(installed()))
def person(request):
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture
async def channel(person, serving):
    async with serving(**{person.name: person.settings}) as channel:
        await person.arrive()
        yield channel


@pytest.fixture
async def hello(person, channel, tray):
    await person.say("příliš <b> & 🙂")
    return await tray.gets("příliš <b> & 🙂")


async def deliver(channel, message):
    for part in channel.split(message):
        await channel.ready(message.address)
        ref = await channel.send(part)
    return ref, part


async def test_its_settings_are_checked_and_its_ids_known(person, configure):
    config = configure(**{person.name: person.settings})
    plugin = configured(config)[person.name]
    assert await plugin.check()
    assert person.settings[person.secret] in config.secret_values()
    assert person.settings[person.secret] not in repr(config)
    assert additions.platform_of(config, person.user) == person.name
    assert {each.key for each in plugin.questions} <= set(type(plugin).model_fields)
    with pytest.raises(Problem, match="token"):
        await plugin.model_copy(update={person.secret: "4242:wrong"}).check()


async def test_a_message_says_who_wrote_where_and_when(person, channel, hello, tray, configure):
    assert (hello.private, hello.origin, hello.address.route) == (True, Origin.TYPED, channel.route)
    assert abs(hello.sent_at - time.time()) < 60
    assert Address.parse(hello.address.key) == hello.address
    assert await channel.private_chat(person.user) == hello.address
    config = configure(**{person.name: person.settings}, people={"jana": {person.name: person.user}})
    assert People(config).admit(hello.sender).id == "jana"
    await until(lambda: tray.hears)


async def test_a_message_that_could_not_be_stored_comes_again(person, channel, tray):
    tray.is_full = True
    saying = asyncio.create_task(person.say("keep this"))
    await until(lambda: tray.refused)
    tray.is_full = False
    await tray.gets("keep this")
    await saying
    assert tray.texts == ["keep this"]


async def test_a_card_is_tapped_rewritten_and_closed_in_place(person, channel, hello, tray):
    await channel.working(hello.address)
    await channel.rest(hello.address)
    ref, part = await deliver(channel, card := Outbound(hello.address, "Run `a <b> & c`?", BUTTONS))
    (shown,) = await until(person.messages)
    assert "a <b> & c" in shown.text and list(shown.buttons) == ["Run now", "Reject"]
    await person.tap(shown, "Reject")
    tap = await tray.gets(BUTTONS[1].data)
    assert (tap.sender.id, tap.address) == (person.user, hello.address)

    (part,) = channel.split(replace(card, text="Sure?"))
    ref = await channel.edit(ref, part)
    await until(lambda: "Sure?" in person.messages()[0].text)
    await channel.remove_buttons(ref, part)
    await until(lambda: not person.messages()[0].buttons)
    assert [message.text for message in person.messages()] == ["Sure?"]


async def test_a_long_message_arrives_whole_with_its_buttons_last(person, channel, hello):
    text = "\n".join(f"line{number} {'ž🙂&' * 15}" for number in range(200))
    message = Outbound(hello.address, f"```\n{text}\n```", BUTTONS, File("plan.md", "# Plan\n"))
    parts = channel.split(message)
    assert parts == channel.split(message) and len(parts) > 1
    assert [part.buttons for part in parts] == [()] * (len(parts) - 1) + [BUTTONS]
    await deliver(channel, message)
    await until(lambda: person.messages() and person.messages()[-1].buttons)
    seen = re.findall(r"line(\d+) (?:ž🙂&){15}", "\n".join(each.text for each in person.messages()))
    assert seen == [str(number) for number in range(200)]
