"""What a chat command is. Its line of help is the catalog entry `commands.<name>`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from bot.conversation.request import Request


@dataclass(frozen=True)
class Command:
    name: str
    run: Callable[[Request, str], Awaitable[None]]
    takes: Literal["", "slug", "word", "text"] = ""
    urgent: bool = False  # skips the conversation's queue
    switches_with: tuple[str, ...] = ()  # the arguments with which it only switches the mode
    firsthand: bool = False  # only when typed just now: not forwarded, edited, spoken or late
    owner_only: bool = False

    def switches_mode(self, argument: str) -> bool:
        return argument.lower() in self.switches_with
