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
    switches_mode: bool = False
    firsthand: bool = False  # only when typed just now: not forwarded, edited, spoken or late
    owner_only: bool = False
