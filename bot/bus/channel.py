"""What the bus needs from a chat platform, and what it gives one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from bot.domain.chat import Address, Attachment, Inbound, Outbound, Sender


class RetryLater(Exception):
    """The platform can't take the message now. Without `seconds`, the outbox backs off by itself."""

    def __init__(self, reason: str, seconds: float | None = None) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Undeliverable(Exception):
    """The platform will never take the message: the chat is gone, or has blocked the bot."""


@dataclass(frozen=True)
class Overview:
    """A person's home page. The entries are lines of Markdown."""

    language: str
    waiting_plans: tuple[str, ...]
    recent_runs: tuple[str, ...]


class Reception(Protocol):
    async def receive(self, messages: Sequence[Inbound]) -> None:
        """Store the messages, dropping repeats. Confirm them to the platform only after this returns."""

    async def heard(self, platform: str) -> None:
        """Report that the platform answered and nothing is waiting there. Cheap enough for every poll."""
        return

    async def last_heard(self, platform: str) -> float:
        """When that was last so, before a restart too: a waiting tap is no older than this."""

    async def moved(self, old: Address, new: Address) -> None:
        """A chat got a new id."""
        return

    async def overview(self, sender: Sender) -> Overview | None:
        """None for a person who is not admitted."""
        return None

    async def fail(self, platform: str, reason: str) -> None:
        """Report that nothing can be received for now, and why. The next `heard` clears it."""


class Channel(Protocol):
    """Calls for one conversation come one at a time; different conversations' come side by side."""

    @property
    def route(self) -> str:
        """The `Address.route` of its conversations."""

    async def open(self) -> None:
        """Get ready to send. Raises a Problem for what only the owner can mend, such as a wrong token."""
        return

    async def listen(self, reception: Reception) -> None:
        """Receive until cancelled, outlasting network trouble and malformed updates."""

    async def close(self) -> None:
        return

    def split(self, message: Outbound) -> Sequence[Outbound]:
        """Parts that each take one call to send, the same every time. Buttons go on the last."""

    async def ready(self, address: Address) -> None:
        """Wait until the platform's rate limits allow one more call to that chat."""
        return

    async def send(self, part: Outbound) -> str:
        """Returns a reference for `edit`. Raises RetryLater or Undeliverable."""

    async def edit(self, ref: str, part: Outbound) -> str:
        """Replace text and buttons; send anew if the message is gone. Returns the reference from now on."""

    async def remove_buttons(self, ref: str, part: Outbound) -> None:
        """`part` is what the message shows."""

    async def working(self, address: Address, draft: str = "") -> None:
        """Show that the bot is busy, with its reply so far. Best effort: never raises or holds up a reply."""

    async def rest(self, address: Address) -> None:
        """The turn that `working` showed has ended."""

    async def private_chat(self, user: str) -> Address | None:
        """Where to write to somebody who has not written to the bot alone."""
        return None

    async def download(self, attachment: Attachment) -> bytes: ...
