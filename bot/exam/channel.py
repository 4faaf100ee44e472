"""The exam's chat: it keeps what the bot says."""

import asyncio
import secrets
from collections.abc import Sequence

from bot.bus.channel import Reception
from bot.domain.chat import TERMINAL, Address, Attachment, Kind, Outbound, Sender

ADDRESS = Address(TERMINAL, "exam")
OWNER = Sender(TERMINAL, "examiner")


class ExamChannel:
    route = ADDRESS.route

    def __init__(self, entries: list[tuple[str, str]]) -> None:
        self._entries = entries
        self.replies: list[Outbound] = []

    async def open(self) -> None:
        pass

    async def listen(self, reception: Reception) -> None:
        """The examiner hands its messages to the reception itself."""
        await asyncio.Event().wait()

    async def close(self) -> None:
        pass

    def split(self, message: Outbound) -> Sequence[Outbound]:
        return [message]

    async def ready(self, address: Address) -> None:
        pass

    async def send(self, part: Outbound) -> str:
        return await self.edit(secrets.token_hex(6), part)

    async def edit(self, ref: str, part: Outbound) -> str:
        self._entries.append(("chat", part.text))
        if part.kind is Kind.REPLY:
            self.replies.append(part)
        return ref

    async def remove_buttons(self, ref: str, part: Outbound) -> None:
        pass

    async def working(self, address: Address, draft: str = "") -> None:
        pass

    async def rest(self, address: Address) -> None:
        pass

    async def download(self, attachment: Attachment) -> bytes:
        raise FileNotFoundError(attachment.name)
