"""Telegram as a plug-in: its settings, its ids and its set-up."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from bot.bus.channel import Channel
from bot.channels.plugin import CHECK_SECONDS, Plugin, Question, Surroundings, unreachable
from bot.config.fields import NO_HANDLES, Listen, OneOrMore, Section, Token, Url, Word, one_reading, shaped
from bot.domain.problem import Phrase, Problem

Id = Annotated[str, shaped(r"\*|\d+", "{!r} is not a numeric user id. " + NO_HANDLES)]
Ids = Annotated[tuple[Id, ...], OneOrMore]


class Webhook(Section):
    url: Url
    listen: Listen = "127.0.0.1:8443"
    secret: Token


class TelegramConfig(Plugin):
    account_shape = "[1-9][0-9]{0,19}"
    chat_shape = r"(-?[0-9]{1,20})(?::([0-9]{1,20}))?"
    chat_example = "111, or telegram:-100222:7 for a topic"
    rank = 1
    questions = (Question("token", Phrase("setup.token")),)

    token: Token
    api_url: Url = "https://api.telegram.org"
    library: Annotated[Literal["python-telegram-bot", "aiogram"], Word] = "python-telegram-bot"
    allow: Ids = ()
    owners: Ids | None = None
    approvers: Ids | None = None
    sends_per_second: Annotated[float, BeforeValidator(one_reading)] = Field(30, gt=0)
    webhook: Webhook | None = None

    @property
    def polls(self) -> bool:
        return not self.webhook

    def channel(self, surroundings: Surroundings) -> Channel:
        from bot.channels.telegram.channel import TelegramChannel

        return TelegramChannel(self, surroundings.menu)

    async def check(self) -> str:
        from bot.channels.telegram.api import Api
        from bot.channels.telegram.driver import WRONG_TOKEN, ApiError

        api, name = Api(self), ""
        await api.open()
        try:
            name = await api.fetch("getMe", {}, "username", CHECK_SECONDS)
            webhook = await api.fetch("getWebhookInfo", {}, "url", CHECK_SECONDS)
        except ApiError as error:
            if error.status in WRONG_TOKEN and not name:
                raise Problem("telegram.wrong_token") from None
            raise unreachable("telegram.api_url", error) from None
        finally:
            await api.close()
        if webhook and not self.webhook:
            raise Problem("telegram.webhook_in_the_way")
        if webhook and self.webhook and webhook != self.webhook.url:
            raise Problem("telegram.webhook_taken")
        return f"@{name}"

    @classmethod
    def introduction(cls, bundled: Callable[[str], Path]) -> Phrase:
        return Phrase("setup.botfather")

    def pairing_link(self, name: str, code: str) -> str:
        return f"https://t.me/{name[1:]}?start={code}"
