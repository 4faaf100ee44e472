"""Learning the owner's account: whoever sends the bot a code that only this terminal shows."""

import asyncio
import contextlib
import re
import secrets
import time
from collections.abc import Callable, Sequence

from bot.bus.channel import Channel, Reception, RetryLater, Undeliverable
from bot.cli.checks import Fault
from bot.domain.chat import Inbound, Origin, Outbound, Sender
from bot.domain.problem import Problem
from bot.domain.waiting import cancel
from bot.i18n.catalog import FALLBACK
from bot.i18n.languages import from_locale
from bot.i18n.texts import Texts

WAIT_SECONDS = 300
CONFIRM_SECONDS = 0.5
_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # nothing that looks like something else


async def pair(channel: Channel, show_code: Callable[[str], None]) -> Sender:
    reception = _Pairing()
    await channel.open()
    listening = asyncio.create_task(channel.listen(reception))
    try:
        show_code(reception.code)
        await asyncio.wait([reception.answer], timeout=WAIT_SECONDS)
        if not reception.answer.done():
            raise Problem("setup.no_code")
        inbound = reception.answer.result()
        greeting = Texts(from_locale(inbound.sender.locale) or FALLBACK)("terminal.paired")
        with contextlib.suppress(RetryLater, Undeliverable):
            await channel.send(channel.split(Outbound(inbound.address, greeting))[0])
        await asyncio.sleep(CONFIRM_SECONDS)  # or the platform would deliver the code again, to the running bot
        return inbound.sender
    finally:
        await cancel(listening)
        await channel.close()


class _Pairing(Reception):
    def __init__(self) -> None:
        self.code = "".join(secrets.choice(_ALPHABET) for _ in range(8))
        self.answer: asyncio.Future[Inbound] = asyncio.get_running_loop().create_future()

    async def receive(self, messages: Sequence[Inbound]) -> None:
        for inbound in messages:
            own_words = inbound.private and inbound.origin is Origin.TYPED
            said = re.sub(r"^/START|\W", "", inbound.text.upper())
            if own_words and said == self.code and not self.answer.done():
                self.answer.set_result(inbound)

    async def fail(self, platform: str, reason: str) -> None:
        if not self.answer.done():
            self.answer.set_exception(Fault(reason))

    async def last_heard(self, platform: str) -> float:
        return time.time()
