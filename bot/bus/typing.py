"""The typing sign and the reply so far, while a turn runs. Neither is stored or tried again."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping

from bot.bus.channel import Channel
from bot.domain.chat import TERMINAL, Address

FIRST_SECONDS = 0.3  # a quicker answer needs no sign, and is not slowed by one
REFRESH_SECONDS = 1.0
TERMINAL_SECONDS = 0.05


class Typing:
    def __init__(self, channels: Mapping[str, Channel], mask: Callable[[str], str]) -> None:
        self._channels, self._mask = channels, mask

    @contextlib.asynccontextmanager
    async def working(self, address: Address | None) -> AsyncIterator[Callable[[str], None]]:
        """Yields a function that takes the reply so far, and "" once the model has finished it."""
        draft, shown = "", False

        def update(text: str) -> None:
            nonlocal draft
            draft = text

        async def show(address: Address) -> None:
            nonlocal shown
            terminal = address.platform == TERMINAL
            await asyncio.sleep(TERMINAL_SECONDS if terminal else FIRST_SECONDS)
            while True:
                shown = True
                # The last word may be the first half of a secret.
                await self._channels[address.route].working(address, self._mask(draft).rpartition(" ")[0])
                await asyncio.sleep(TERMINAL_SECONDS if terminal else REFRESH_SECONDS)

        task = address and asyncio.create_task(show(address))
        try:
            yield update
        finally:
            if task and address:
                task.cancel()
                if shown:
                    await self._channels[address.route].rest(address)
