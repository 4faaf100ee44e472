import asyncio
import contextlib
import json
import time

import pytest

from bot.app import platforms
from bot.bus.channel import Reception
from bot.config.load import parse_config
from bot.domain.waiting import cancel
from tests.fakes.waiting import until


class Tray(Reception):
    """Keeps each message once, as the inbox does."""

    def __init__(self):
        self.stored, self.is_full, self.refused, self.hears = {}, False, 0, False

    async def receive(self, messages):
        if self.is_full and messages:
            self.refused += 1
            raise OSError("the disk is full")
        self.stored |= {message.id: message for message in messages}

    async def heard(self, platform):
        self.hears = True

    async def last_heard(self, platform):
        return time.time()

    async def fail(self, platform, reason):
        self.hears = False

    async def gets(self, words):
        def found():
            return next((each for each in self.stored.values() if words in (each.text, each.tap)), None)

        return await until(found, explain=lambda: self.stored)

    @property
    def texts(self):
        return [each.text or each.tap for each in self.stored.values()]


@pytest.fixture
def tray():
    return Tray()


@pytest.fixture
def configure(tmp_path):
    return lambda **settings: parse_config(json.dumps({"state_dir": "state", **settings}), tmp_path / "config.yaml")


@pytest.fixture
def serving(configure, tray):
    """The one channel of these settings, made as the bot makes it, and listening."""

    @contextlib.asynccontextmanager
    async def serve(**settings):
        (channel,) = platforms(configure(**settings))
        await channel.open()
        tray.hears = False
        listening = asyncio.create_task(channel.listen(tray))
        try:
            yield channel
        finally:
            await cancel(listening)
            await channel.close()

    return serve
