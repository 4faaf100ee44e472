"""Slack as a plug-in: its settings, its ids and its set-up."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Self

from pydantic import model_validator

from bot.bus.channel import Channel, RetryLater
from bot.channels.plugin import CHECK_SECONDS, Plugin, Question, Surroundings, unreachable
from bot.config.fields import NO_HANDLES, Listen, OneOrMore, Token, Url, shaped
from bot.domain.problem import Phrase

Id = Annotated[str, shaped(r"\*|[UW][A-Z0-9]+", "{!r} is not a member id like U0123. " + NO_HANDLES)]
Ids = Annotated[tuple[Id, ...], OneOrMore]


class SlackConfig(Plugin):
    account_shape = "[UW][A-Z0-9]{1,20}"
    slash = "@planbot "  # Slack's slash commands don't reach threads; a mention works everywhere
    chat_shape = "([CDG][A-Z0-9]{1,20})()"
    chat_example = "C0123, with a channel's id"
    rank = 2
    questions = (
        Question("bot_token", Phrase("setup.bot_token"), doubted_by=("slack.bad_bot_token",)),
        Question("app_token", Phrase("setup.app_token"), doubted_by=("slack.bad_app_token",)),
    )

    bot_token: Token
    app_token: Token = ""
    signing_secret: Token = ""
    listen: Listen = "127.0.0.1:3000"
    api_url: Url = "https://slack.com/api/"
    allow: Ids = ()
    owners: Ids | None = None
    approvers: Ids | None = None

    @model_validator(mode="after")
    def _can_receive(self) -> Self:
        if not (self.app_token or self.signing_secret):
            raise ValueError("it needs app_token (Socket Mode) or signing_secret (HTTP)")
        return self

    def has_threads(self, chat: str) -> bool:
        return not chat.startswith("D")  # a direct chat is one conversation, in which /stop must reach every run

    def channel(self, surroundings: Surroundings) -> Channel:
        from bot.channels.slack.channel import SlackChannel

        return SlackChannel(self)

    async def check(self) -> str:
        from bot.channels.slack.api import Api

        api = Api(self)
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                await api.sign_in()
        except (RetryLater, TimeoutError) as error:
            raise unreachable("slack.api_url", error) from None
        finally:
            await api.session.close()
        return f"@{api.me.name}"

    @classmethod
    def introduction(cls, bundled: Callable[[str], Path]) -> Phrase:
        return Phrase("setup.slack_app", path=bundled("examples/slack-manifest.yaml"))
