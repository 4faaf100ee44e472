"""The terminal as a channel. How it looks and reads its input is up to a `Screen`."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence

from bot.bus.channel import Channel, Reception
from bot.channels.terminal.seat import Seat
from bot.domain.chat import Address, Attachment, Button, Inbound, Kind, Outbound

FIRST_PAUSE_SECONDS = 0.01
LONGEST_PAUSE_SECONDS = 0.1


class Screen:
    """A screen ignores whatever it does not override."""

    async def show(self, ref: str, message: Outbound) -> None:
        """A `ref` that has been shown before is a new version of that message."""

    def close_buttons(self, ref: str) -> None:
        """That message's buttons can no longer be tapped."""

    def draft(self, text: str) -> None:
        """The reply so far; empty once the turn has ended."""

    async def converse(self, channel: "TerminalChannel") -> None:
        """Pass on what the person says, until they leave."""


class TerminalChannel(Channel):
    def __init__(self, seat: Seat, screen: Screen, is_busy: Callable[[], Awaitable[bool]]) -> None:
        self._seat, self._screen, self.is_busy = seat, screen, is_busy
        self._reception: Reception | None = None
        self._asking = ""
        self._interrupted = False
        self.buttons: tuple[Button, ...] = ()  # those that a number or label would tap now

    async def say(self, line: str) -> None:
        """Send a typed line, which is a tap if it is just a button's number or label."""
        button = self.button_named(line)
        await (self.submit(tap=button.data) if button else self.submit(line))

    def button_named(self, line: str) -> Button | None:
        said = " ".join(line.split()).casefold()
        for number, button in enumerate(self.buttons, 1):
            if said in (str(number), f"[{number}]", " ".join(button.label.split()).casefold()):
                return button
        return None

    async def submit(self, text: str = "", tap: str = "") -> None:
        if self._interrupted or not self._reception:
            return
        self.buttons, seat = (), self._seat
        text = text.encode(errors="replace").decode().replace("\0", "")  # no database stores these
        await self._reception.receive(
            [Inbound(secrets.token_hex(8), seat.address, seat.sender, time.time(), text, tap)]
        )

    async def settle(self) -> None:
        """Wait until the bot has nothing more to do or say without a person."""
        pause = FIRST_PAUSE_SECONDS
        while await self.is_busy():
            await asyncio.sleep(pause)
            pause = min(pause * 1.2, LONGEST_PAUSE_SECONDS)

    async def interrupt(self) -> None:
        """Stop the work in hand, and take no more input."""
        if await self.is_busy():
            await self.submit("/stop")
        self._interrupted = True
        await self.settle()

    @property
    def route(self) -> str:
        return self._seat.address.route

    async def listen(self, reception: Reception) -> None:
        self._reception = reception
        await self._screen.converse(self)

    def split(self, message: Outbound) -> Sequence[Outbound]:
        return [message]

    async def send(self, part: Outbound) -> str:
        if part.kind is not Kind.STATUS:
            self.buttons = ()
        return await self.edit(secrets.token_hex(6), part)

    async def edit(self, ref: str, part: Outbound) -> str:
        await self._screen.show(ref, part)
        if part.buttons or ref == self._asking:
            self._asking, self.buttons = ref, part.buttons
        return ref

    async def remove_buttons(self, ref: str, part: Outbound) -> None:
        if ref == self._asking:
            self.buttons = ()
        self._screen.close_buttons(ref)

    async def working(self, address: Address, draft: str = "") -> None:
        self._screen.draft(draft)

    async def rest(self, address: Address) -> None:
        self._screen.draft("")

    async def download(self, attachment: Attachment) -> bytes:
        raise FileNotFoundError(attachment.name)  # a terminal attaches nothing: its user names a path
