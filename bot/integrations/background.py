"""Commands that go on after the call that started them. They live in this process, and end with it."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from typing import Any

from bot.config.schema import Config
from bot.hosts.commands import Outcome

MOST_IN_CONVERSATION = 4
MOST_RUNNING = 32
MOST_REMEMBERED = 128
KEPT_BYTES = 128_000

Run = Callable[[Callable[[bytes], None]], Coroutine[Any, Any, Outcome]]


class Output:
    """The last of a command's output, given out in whole lines: half a secret can't be recognised and masked."""

    def __init__(self) -> None:
        self._kept, self._unread = bytearray(), 0
        self._mid_line = self._lost = self._after_return = False

    def add(self, data: bytes) -> None:
        halved, self._after_return = self._after_return, data.endswith(b"\r")  # a CRLF can come in two reads
        data = data.removeprefix(b"\n" * halved).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if self._mid_line:
            _, found, data = data.partition(b"\n")
            self._mid_line = not found
        self._kept += data
        if len(self._kept) > KEPT_BYTES:
            cut = self._kept.find(b"\n", -KEPT_BYTES) + 1
            self._mid_line, cut = not cut, cut or len(self._kept)
            self._lost |= cut > self._unread
            self._unread = max(self._unread - cut, 0)
            del self._kept[:cut]

    async def take(self, mask: Callable[[str], str], characters: int, ended: bool) -> str:
        """What is new. Lines already read are masked with it, as they may show that a secret has begun."""
        if ended and self._kept and not self._kept.endswith(b"\n"):
            self._kept += b"\n"
        end = self._kept.rfind(b"\n") + 1
        count, lost = self._kept.count(b"\n", self._unread, end), self._lost
        self._unread, self._lost = end, False
        masked = await asyncio.to_thread(mask, self._kept[:end].decode(errors="replace")) if count else ""
        new = "\n".join(masked.split("\n")[-count - 1 :])
        return ("[Earlier output left out.]\n" if lost or len(new) > characters else "") + new[-characters:]


class Command:
    def __init__(self, conversation: str, text: str, confined: bool, run: Run) -> None:
        self.id = secrets.token_hex(3)  # not a counter, which would start again after a restart
        self.conversation, self.text, self.confined = conversation, text, confined
        self.output = Output()
        self.task = asyncio.create_task(run(self.output.add))
        self.task.add_done_callback(lambda task: task.cancelled() or task.exception())  # told when asked for

    def stop(self) -> None:
        if not self.task.cancelling():  # a second cancellation would cut the clearing up short
            self.task.cancel()

    async def wait(self, seconds: float | None = None) -> None:
        await asyncio.wait([self.task], timeout=seconds)


class Background:
    def __init__(self, _config: Config) -> None:
        self._commands: list[Command] = []

    def of(self, conversation: str) -> list[Command]:
        return [command for command in self._commands if command.conversation == conversation]

    def running(self, conversation: str) -> list[Command]:
        return [command for command in self.of(conversation) if not command.task.done()]

    def has_room(self, conversation: str) -> bool:
        everywhere = sum(not command.task.done() for command in self._commands)
        return len(self.running(conversation)) < MOST_IN_CONVERSATION and everywhere < MOST_RUNNING

    def start(self, conversation: str, text: str, confined: bool, run: Run) -> Command:
        if len(self._commands) >= MOST_REMEMBERED:
            self._commands.remove(next(command for command in self._commands if command.task.done()))
        self._commands.append(Command(conversation, text, confined, run))
        return self._commands[-1]

    async def close(self) -> None:
        for command in self._commands:
            command.stop()
        await asyncio.gather(*(command.wait() for command in self._commands))
