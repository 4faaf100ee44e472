"""Slack as a channel of the bus."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Sequence

from bot.bus.channel import Reception, RetryLater
from bot.channels.slack import listeners, passages
from bot.channels.slack.api import Api, Refused, new_pace
from bot.channels.slack.delivery import Delivery
from bot.channels.slack.directory import PLATFORM
from bot.channels.slack.intake import NOT_INVITED, Intake
from bot.channels.slack.progress import Progress
from bot.channels.slack.settings import SlackConfig
from bot.domain.chat import Address, Attachment, Outbound
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH

log = logging.getLogger(__name__)

OPENING_SECONDS = 10
LONGEST_PAUSE_SECONDS = 30


class SlackChannel:
    route = PLATFORM

    def __init__(self, config: SlackConfig) -> None:
        self._config, self.pace = config, new_pace()
        self._api: Api | None = None
        self._unused_url = ""

    @property
    def name(self) -> str:
        """The bot's name in the workspace. Empty until Slack has answered."""
        return self._api.me.name if self._api and self._api.me.user else ""

    async def open(self) -> None:
        self._api = api = Api(self._config, self.pace)
        self._delivery, self._progress = Delivery(api), Progress(api)
        self._intake = Intake(api, self._progress, self._config.allow)
        try:
            async with asyncio.timeout(OPENING_SECONDS):
                self._unused_url = await api.sign_in()  # Slack hands out few, so `listen` uses this one
        except (RetryLater, TimeoutError) as trouble:
            log.warning("Slack can't be reached yet: %r", trouble)
        except Problem:
            await self.close()
            raise

    async def listen(self, reception: Reception) -> None:
        pause = 0.0
        while True:
            started, asked = time.monotonic(), 0.0
            try:
                await self._receive(reception)
            except Exception as trouble:
                asked = (trouble.seconds or 0) if isinstance(trouble, RetryLater) else 0
                await _report(trouble, reception)
            if time.monotonic() - started > LONGEST_PAUSE_SECONDS:
                pause = 0
            await asyncio.sleep(max(pause, asked))
            pause = min(pause * 2 or 0.25, LONGEST_PAUSE_SECONDS)

    async def close(self) -> None:
        if self._api:
            self._intake.people.close()
            await self._progress.close()
            await self._api.session.close()

    def split(self, message: Outbound) -> Sequence[Outbound]:
        return passages.split(message)

    async def ready(self, address: Address) -> None:
        await self.pace.wait(address.chat)

    async def send(self, part: Outbound) -> str:
        self._progress.drop_draft(part.address)
        return await self._deliver(part.address, self._delivery.send(part))

    async def edit(self, ref: str, part: Outbound) -> str:
        return await self._deliver(part.address, self._delivery.edit(ref, part))

    async def remove_buttons(self, ref: str, part: Outbound) -> None:
        await self._delivery.remove_buttons(ref, part)

    async def working(self, address: Address, draft: str = "") -> None:
        self._progress.working(address, draft, self._intake.readers.get(address))

    async def rest(self, address: Address) -> None:
        self._progress.rest(address)

    async def private_chat(self, user: str) -> Address | None:
        chat = await self._intake.people.direct_chat(user)
        return Address(PLATFORM, chat) if chat else None

    async def download(self, attachment: Attachment) -> bytes:
        return await self._opened.download(attachment)

    @property
    def _opened(self) -> Api:
        assert self._api, "open() comes first"
        return self._api

    async def _receive(self, reception: Reception) -> None:
        api, config = self._opened, self._config
        url, self._unused_url = self._unused_url or await api.sign_in(), ""
        if config.app_token:
            app = listeners.bolt_app(api, self._intake, reception, signing_secret="")
            await listeners.over_socket(app, api, reception, url)
        else:
            app = listeners.bolt_app(api, self._intake, reception, config.signing_secret)
            await listeners.over_http(app, reception, config.listen)

    async def _deliver(self, address: Address, delivery: Awaitable[str]) -> str:
        try:
            ref = await delivery
        except Refused as refusal:
            if refusal.code in NOT_INVITED:
                await self._intake.ask_for_invitation(address.chat)
            raise
        if address.thread:
            self._intake.threads.join(address)
        self._progress.posted(address, ref)
        return ref


async def _report(trouble: Exception, reception: Reception) -> None:
    if not isinstance(trouble, Problem):
        # A failed connection's own text holds the ticket in its URL.
        cause = str(trouble) if isinstance(trouble, RetryLater) else type(trouble).__name__
        trouble = Problem("slack.unreachable", reason=cause)
    reason = ENGLISH.tell_plain(trouble)
    log.warning("%s", reason)
    with contextlib.suppress(Exception):  # the database may be what is down, and listening must outlast that
        await reception.fail(PLATFORM, reason)
