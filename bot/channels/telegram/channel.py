"""Telegram as the bus sees it."""

import asyncio
import logging
from collections.abc import Sequence

from bot.bus.channel import Reception, RetryLater
from bot.channels.telegram.activity import Activity
from bot.channels.telegram.api import Api
from bot.channels.telegram.delivery import Delivery, split
from bot.channels.telegram.driver import NO_ANSWER, WRONG_TOKEN, ApiError
from bot.channels.telegram.intake import Intake, Trouble
from bot.channels.telegram.menu import Menu, publish
from bot.channels.telegram.pace import Chats, pace_for
from bot.channels.telegram.polling import poll
from bot.channels.telegram.settings import TelegramConfig
from bot.channels.telegram.updates import PLATFORM, Identity
from bot.domain.chat import Address, Attachment, Outbound
from bot.domain.problem import Problem

log = logging.getLogger(__name__)

GREETING_SECONDS = 5
MOST_DOWNLOAD_MEGABYTES = 20


class TelegramChannel:
    route = PLATFORM

    def __init__(self, config: TelegramConfig, menu: Menu) -> None:
        self._config, self._menu = config, menu
        self._api = Api(config)
        self.pace = pace_for(config.sends_per_second)
        self._chats = Chats(self._api, self.pace)
        self._delivery = Delivery(self._chats, self._moved)
        self._activity = Activity(self._chats, self.pace)
        self._me: Identity | None = None
        self._reception: Reception | None = None

    @property
    def name(self) -> str:
        """The bot's @username. Empty until Telegram has answered."""
        return f"@{self._me.username}" if self._me else ""

    async def open(self) -> None:
        await self._api.open()
        try:
            self._me = await self._identify(GREETING_SECONDS)
        except ApiError as error:
            if error.status in WRONG_TOKEN:
                await self.close()
                raise Problem("telegram.wrong_token") from None
            log.warning("Telegram does not answer yet: %s", error)

    async def listen(self, reception: Reception) -> None:
        self._reception, trouble = reception, Trouble(reception)
        while not self._me:
            try:
                self._me = await self._identify()
            except ApiError as error:
                await trouble.outlast(error)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(publish(self._api, self._menu))
            intake = Intake(reception, self._chats, self._me, tasks)
            if self._config.webhook:
                from bot.channels.telegram.webhook import WebhookServer

                await WebhookServer(self._config.webhook, self._api, intake).serve(trouble)
            else:
                await poll(self._api, intake, trouble)

    async def close(self) -> None:
        await self._activity.close()
        await self._api.close()

    def split(self, message: Outbound) -> Sequence[Outbound]:
        return split(message)

    async def ready(self, address: Address) -> None:
        await self.pace.wait(address.chat)

    async def send(self, part: Outbound) -> str:
        await self._activity.give_way(part.address)
        return await self._delivery.send(part)

    async def edit(self, ref: str, part: Outbound) -> str:
        return await self._delivery.edit(ref, part)

    async def remove_buttons(self, ref: str, part: Outbound) -> None:
        await self._delivery.remove_buttons(ref)

    async def working(self, address: Address, draft: str = "") -> None:
        self._activity.show(address, draft)

    async def rest(self, address: Address) -> None:
        self._activity.end(address)

    async def private_chat(self, user: str) -> Address | None:
        return Address(PLATFORM, user)  # Telegram delivers only once they have started the bot

    async def download(self, attachment: Attachment) -> bytes:
        most_bytes = MOST_DOWNLOAD_MEGABYTES * 2**20
        too_big = Problem("telegram.file_too_big", name=attachment.name, megabytes=MOST_DOWNLOAD_MEGABYTES)
        if attachment.size > most_bytes:
            raise too_big
        try:
            path = await self._api.fetch("getFile", {"file_id": attachment.ref}, "file_path")
            return await self._api.download(path, most_bytes)
        except ApiError as error:
            if error.says("too big"):
                raise too_big from None
            raise Problem("telegram.download_failed", name=attachment.name, reason=str(error)) from None

    async def _identify(self, seconds: float | None = None) -> Identity:
        username = await self._api.fetch("getMe", {}, "username", seconds)
        if not isinstance(username, str):
            raise ApiError(NO_ANSWER, "the bot has no username")
        return Identity(int(self._config.token.partition(":")[0]), username)

    async def _moved(self, old: str, new: str) -> None:
        if not self._reception:  # Telegram also announces the move, to whichever process listens
            return
        try:
            await self._reception.moved(Address(PLATFORM, old), Address(PLATFORM, new))
        except Exception as error:
            raise RetryLater(f"the chat's new id can't be stored: {error}") from error
