"""Choosing the chat's screen, and telling it what it can't look up itself."""

import sys

from bot.channels.terminal.jsonl import JsonScreen
from bot.channels.terminal.lines import read_lines
from bot.channels.terminal.plain import PlainScreen
from bot.channels.terminal.seat import take_seat
from bot.cli._model import with_model
from bot.cli._terminal import Session
from bot.config.schema import Config


async def chat(config: Config, as_json: bool) -> int:
    config = await with_model(config, interactive=False)
    with take_seat(config.state_dir) as seat:
        screen = (JsonScreen if as_json else PlainScreen)(read_lines(0), sys.stdout)
        return await Session(config, seat, screen).serve()
