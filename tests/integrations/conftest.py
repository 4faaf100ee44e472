import json

import pytest

from bot.agent import gate
from bot.app import services_for
from bot.domain.chat import Address
from bot.domain.transcript import ToolCall
from bot.domain.turn import Mode, Turn
from bot.store import conversations
from bot.tools.context import Context
from tests.fakes.machines import config_in

ADDRESS = Address("telegram", "1")


class Desk:
    """A workbench whose tools are called through the gate. A call that would ask is taken as allowed."""

    def __init__(self, home):
        self.home, self.services = home, None

    def start(self, **settings):
        model = {"provider": "openai-compatible", "base_url": "http://127.0.0.1:1/v1", "name": "never-called"}
        self.services = services_for(config_in(self.home, model=model, **settings))
        return self

    def context(self, mode=Mode.AGENT):
        conversation = self.services.database.blocking(conversations.get, ADDRESS)
        return Context(self.services, Turn(ADDRESS, "session", mode, "telegram:1", "task"), conversation)

    async def examine(self, name, mode=Mode.AGENT, /, **arguments):
        return await gate.examine(ToolCall("1", name, json.dumps(arguments)), self.context(mode))

    async def call(self, name, mode=Mode.AGENT, /, **arguments):
        cleared = await self.examine(name, mode, **arguments)
        return cleared if isinstance(cleared, gate.Failure) else await gate.run(cleared, self.context(mode))

    async def text(self, name, mode=Mode.AGENT, /, **arguments):
        return (await self.call(name, mode, **arguments)).text


@pytest.fixture
async def desk(tmp_path):
    desk = Desk(tmp_path)
    yield desk
    if desk.services:
        await desk.services.close()
        desk.services.database.close()
