"""Trying one configured part for real. Each check says what it found, or raises what is wrong and how to mend it."""

import asyncio

from bot.config.schema import Config, SlackConfig, TelegramConfig
from bot.domain.problem import Problem
from bot.domain.transcript import Message, Prompt, Role
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.probe import Level
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.i18n.texts import ENGLISH, Texts
from bot.models.roster import Roster
from bot.policy.commands.rules import rules_for

MODEL_SECONDS = 90
PLATFORM_SECONDS = 15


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


async def check_telegram(config: TelegramConfig) -> str:
    """Returns the bot's @name. It never polls, so a running bot is not disturbed."""
    from bot.channels.telegram.api import Api
    from bot.channels.telegram.driver import WRONG_TOKEN, ApiError

    api, name = Api(config), ""
    await api.open()
    try:
        name = await api.fetch("getMe", {}, "username", PLATFORM_SECONDS)
        webhook = await api.fetch("getWebhookInfo", {}, "url", PLATFORM_SECONDS)
    except ApiError as error:
        if error.status in WRONG_TOKEN and not name:
            raise Problem("telegram.wrong_token") from None
        raise _unreachable("telegram", error) from None
    finally:
        await api.close()
    if webhook and not config.webhook:
        raise Problem("telegram.webhook_in_the_way")
    if webhook and config.webhook and webhook != config.webhook.url:
        raise Problem("telegram.webhook_taken")
    return f"@{name}"


async def check_slack(config: SlackConfig) -> str:
    """Returns the bot's @name."""
    from bot.bus.channel import RetryLater
    from bot.channels.slack.api import Api

    api = Api(config)
    try:
        async with asyncio.timeout(PLATFORM_SECONDS):
            await api.sign_in()
    except (RetryLater, TimeoutError) as error:
        raise _unreachable("slack", error) from None
    finally:
        await api.session.close()
    return f"@{api.me.name}"


async def read_only_level(config: Config, host: str) -> Level:
    inventory = Inventory(config)
    try:
        if host:
            await inventory.fresh_login(host)
        return await ReadOnlyShell(inventory, rules_for(config)).level(host)
    finally:
        await inventory.close()


def _unreachable(platform: str, error: Exception) -> Problem:
    reason = str(error) or type(error).__name__
    return Problem("setup.unreachable", platform=platform.title(), reason=reason, setting=f"{platform}.api_url")
