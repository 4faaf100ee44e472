"""Messages between people and the bot, the same on every platform."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self
from urllib.parse import unquote

TERMINAL = "terminal"
LONGEST_QUOTE = 1000


@dataclass(frozen=True)
class Address:
    """One conversation: a chat, or a thread or topic in it."""

    platform: str
    chat: str
    thread: str = ""

    @property
    def key(self) -> str:
        if ":" not in self.chat:
            return f"{self.platform}:{self.chat}:{self.thread}"
        # The mark after the platform says that the chat is escaped, so a key without it reads as it always has.
        chat = self.chat.replace("%", "%25").replace(":", "%3A")
        return f"{self.platform}%:{chat}:{self.thread}"

    @property
    def route(self) -> str:
        """Which processes can reach this conversation: any on its platform, but only one for a terminal."""
        return f"{TERMINAL}:{self.chat}" if self.platform == TERMINAL else self.platform

    @classmethod
    def parse(cls, key: str) -> Self:
        platform, chat, *thread = key.split(":", 2)
        return cls(platform.removesuffix("%"), unquote(chat) if platform.endswith("%") else chat, *thread)


@dataclass(frozen=True)
class Sender:
    platform: str
    id: str
    name: str = ""
    locale: str = ""

    @property
    def account(self) -> str:
        return f"{self.platform}:{self.id}"


class Origin(StrEnum):
    """How words reached us. Only typed ones can start a run."""

    TYPED = "typed"
    FORWARDED = "forwarded"
    EDITED = "edited"
    SPOKEN = "spoken"
    ANONYMOUS = "anonymous"


@dataclass(frozen=True)
class Attachment:
    """A file that a person sent. `ref` is what its channel needs to download it."""

    name: str
    media_type: str
    size: int
    ref: str
    voice: bool = False


@dataclass(frozen=True)
class Inbound:
    """A message or a button tap. Commands read `/name arguments`, whatever the platform's own spelling."""

    id: str  # unique on its platform and the same on every redelivery
    address: Address
    sender: Sender
    sent_at: float  # for a tap, the earliest moment that it can have happened
    text: str = ""  # with a tap: what the person entered in the button's dialog
    tap: str = ""  # the tapped button's data
    private: bool = True
    mention: bool = False  # began with the bot's name, so its first word may be a command
    origin: Origin = Origin.TYPED
    attachments: tuple[Attachment, ...] = ()
    quoted: str = ""  # the message that this one replies to

    @property
    def for_model(self) -> str:
        notes = [] if self.private else [f"[From {self.sender.name or self.sender.id}]"]
        if self.origin is not Origin.TYPED:
            notes.append(f"[This message is {self.origin}]")
        if self.quoted:
            notes.append(f"[In reply to: {self.quoted[:LONGEST_QUOTE]}]")
        return "\n".join([*notes, self.text])


@dataclass(frozen=True)
class Button:
    label: str  # plain text
    data: str  # at most 64 bytes
    style: str = ""  # "primary" or "danger", where the platform has them
    dialog: str = ""  # where the platform has dialogs, ask this first and send the answer with the tap


@dataclass(frozen=True)
class File:
    name: str
    text: str


class Kind(StrEnum):
    REPLY = "reply"
    STATUS = "status"  # rings no phone; several that wait and have no slot may be merged
    CLOSE = "close"  # takes the buttons off the message in `slot`
    REMARK = "remark"  # adds a last line to the message in `slot`, in place of any earlier one; no channel sees it


@dataclass(frozen=True)
class Outbound:
    address: Address
    text: str  # CommonMark with tables; raw HTML is shown as text
    buttons: tuple[Button, ...] = ()
    file: File | None = None
    kind: Kind = Kind.REPLY
    slot: str = ""  # a later message with the same slot replaces this one in place
    quiet: bool = False  # a reply that rings no phone
    opens_thread: bool = False  # answers under it are a conversation of their own
