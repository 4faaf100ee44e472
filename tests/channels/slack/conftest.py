import asyncio
import contextlib

import pytest

from bot.channels.slack.channel import SlackChannel
from bot.channels.slack.settings import SlackConfig
from tests.fakes.slack import FakeSlack


class Desk:
    """A reception that keeps everything in memory."""

    def __init__(self):
        self.stored, self.failures, self.overviews = {}, [], {}
        self.hears = False
        self.refusals = 0
        self.gate = asyncio.Event()
        self.gate.set()
        self.arrived = asyncio.Event()

    @property
    def inbox(self):
        return list(self.stored.values())

    async def receive(self, messages):
        self.arrived.set()
        await self.gate.wait()
        if self.refusals:
            self.refusals -= 1
            raise OSError("the disk is full")
        for message in messages:
            self.stored.setdefault(message.id, message)

    async def heard(self, platform):
        self.hears = True

    async def fail(self, platform, reason):
        self.hears = False
        self.failures.append(reason)

    async def overview(self, sender):
        return self.overviews.get(sender.id)


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture(params=["socket", "http"])
async def slack(request):
    async with FakeSlack(request.param) as slack:
        yield slack


@pytest.fixture
def running(desk):
    @contextlib.asynccontextmanager
    async def run(slack):
        channel = SlackChannel(SlackConfig(**slack.config()))
        await channel.open()
        listening = asyncio.create_task(channel.listen(desk))
        try:
            yield channel
        finally:
            listening.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await listening
            await channel.close()

    return run


@pytest.fixture
async def channel(slack, running):
    async with running(slack) as channel:
        yield channel
