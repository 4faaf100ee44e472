"""Matrix as a plug-in: its settings, its ids and its set-up."""

import asyncio
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from bot.bus.channel import Channel, RetryLater
from bot.channels.plugin import CHECK_SECONDS, Plugin, Question, Surroundings, unreachable
from bot.config.fields import OneOrMore, Token, Url, shaped
from bot.domain.problem import Phrase, Problem

PLATFORM = "matrix"

_USER = r"@[A-Za-z0-9._=/+-]{1,200}:(?:[A-Za-z0-9.-]{1,200}|\[[0-9A-Fa-f:.]{2,45}\])(?::[0-9]{1,5})?"
_FAULT = "{!r} is not a Matrix id like '@jana:example.org'"
Id = Annotated[str, shaped(rf"\*|{_USER}", _FAULT)]
Ids = Annotated[tuple[Id, ...], OneOrMore]


class MatrixConfig(Plugin):
    account_shape = _USER
    chat_shape = r"(![!-~]{1,254})()"
    chat_example = "!room:example.org"
    rank = 3
    questions = (
        Question("homeserver", Phrase("matrix.homeserver"), secret=False, doubted_by=("setup.unreachable",)),
        Question("user", Phrase("matrix.user"), secret=False, doubted_by=("matrix.wrong_user",)),
        Question("token", Phrase("setup.token"), doubted_by=("matrix.wrong_token", "matrix.wrong_user")),
    )

    homeserver: Url
    user: Annotated[str, shaped(_USER, _FAULT)]
    token: Token
    allow: Ids = ()
    owners: Ids | None = None
    approvers: Ids | None = None

    def channel(self, surroundings: Surroundings) -> Channel:
        _require_library()
        from bot.channels.matrix.channel import MatrixChannel

        return MatrixChannel(self, surroundings.folder)

    async def check(self) -> str:
        _require_library()
        from bot.channels.matrix.api import Api

        api = Api(self)
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                await api.identify()
        except (RetryLater, TimeoutError) as error:
            raise unreachable("matrix.homeserver", error) from None
        finally:
            await api.close()
        return self.user

    @classmethod
    def introduction(cls, bundled: Callable[[str], Path]) -> Phrase:
        return Phrase("matrix.introduction")


def _require_library() -> None:
    if not (find_spec("nio") and find_spec("vodozemac")):
        raise Problem("matrix.not_installed")
