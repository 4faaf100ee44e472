import asyncio
import contextlib

import pytest

from bot.channels.telegram import activity, intake, menu, polling
from bot.channels.telegram.channel import TelegramChannel
from bot.channels.telegram.settings import TelegramConfig
from tests.fakes.telegram import FakeTelegram
from tests.fakes.waiting import until


class Desk:
    """A reception that remembers what it was given."""

    def __init__(self):
        self.messages, self.moves, self.failures = [], [], []
        self.refusals = self.times_heard = 0

    async def receive(self, messages):
        if self.refusals:
            self.refusals -= 1
            raise OSError("the disk is full")
        self.messages += messages

    async def heard(self, platform):
        self.times_heard += 1

    async def last_heard(self, platform):
        return 1000.0

    async def moved(self, old, new):
        self.moves.append((old.chat, new.chat))

    async def fail(self, platform, reason):
        self.failures.append(reason)

    async def texts(self, count):
        await until(lambda: len(self.messages) >= count)
        return [message.text for message in self.messages]


@pytest.fixture(params=["python-telegram-bot", "aiogram"])
def library(request):
    return request.param


@pytest.fixture
async def telegram(monkeypatch):
    monkeypatch.setattr(intake, "FIRST_PAUSE_SECONDS", 0.002)
    monkeypatch.setattr(menu, "PAUSE_SECONDS", 0.002)
    monkeypatch.setattr(polling, "ALBUM_SECONDS", 0.2)
    monkeypatch.setattr(activity, "TICK_SECONDS", 0.01)
    monkeypatch.setattr(activity, "DRAFT_SECONDS", 0.02)
    async with FakeTelegram() as fake:
        yield fake


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
async def start(telegram, library, desk):
    async def stop(task):
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    async def start(listen=True, menu=dict, **settings):
        channel = TelegramChannel(TelegramConfig(**telegram.config(library=library, **settings)), menu)
        stack.push_async_callback(channel.close)
        await channel.open()
        if listen:
            stack.push_async_callback(stop, asyncio.create_task(channel.listen(desk)))
        return channel

    async with contextlib.AsyncExitStack() as stack:
        yield start
