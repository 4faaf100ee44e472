"""Trying one configured part for real. Each check says what it found, or raises what is wrong and how to mend it."""

import asyncio

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.domain.transcript import Message, Prompt, Role
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.probe import Level
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.i18n.texts import ENGLISH, Texts
from bot.models.roster import Roster
from bot.policy.commands.rules import rules_for

MODEL_SECONDS = 90


class Fault(Exception):
    """Like a Problem, for texts that only a shell shows."""


def explained(error: Fault | Problem, texts: Texts = ENGLISH) -> str:
    return texts.tell_plain(error) if isinstance(error, Problem) else str(error)


async def check_model(config: Config, name: str = "") -> str:
    roster = Roster(config.model_copy(update={"roles": {}}))  # a fallback would answer for a broken model
    try:
        model = roster.get(chosen=name)
        async with asyncio.timeout(MODEL_SECONDS):
            await model.complete(Prompt("Answer in one word.", (Message(Role.USER, "Say OK."),)))
    except TimeoutError:
        raise Problem("setup.model_silent", seconds=MODEL_SECONDS) from None
    finally:
        await roster.close()
    return f"{model.name} answers"


async def read_only_level(config: Config, host: str) -> Level:
    inventory = Inventory(config)
    try:
        if host:
            await inventory.fresh_login(host)
        return await ReadOnlyShell(inventory, rules_for(config)).level(host)
    finally:
        await inventory.close()
