"""Commands that go on after the call that started them. Each lives in one worker, and ends with it."""

import asyncio
import contextvars
import secrets
import time
from collections.abc import Callable, Coroutine
from typing import Any

from bot.domain.problem import Problem
from bot.domain.waiting import cancel
from bot.i18n.texts import ENGLISH
from bot.store import background as store
from bot.store.database import Database, StoreTrouble

MOST_RUNNING = 32
KEPT_BYTES = 128_000
LONGEST_PAUSE_SECONDS = 1.0

Ending = tuple[str, bool]  # in words for the model, and whether it is a failure
Run = Callable[[Callable[[bytes], None]], Coroutine[Any, Any, Ending]]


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
        return (store.LEFT_OUT if lost or len(new) > characters else "") + new[-characters:]


class Background:
    """This worker's commands. Their output and their ends are read from the database, by whichever worker."""

    def __init__(self, database: Database, mask: Callable[[str], str]) -> None:
        self._database, self._mask = database, mask
        self._tasks: dict[str, asyncio.Task[Ending]] = {}
        self._attending: set[asyncio.Task[None]] = set()

    @property
    def is_full(self) -> bool:
        return len(self._tasks) >= MOST_RUNNING

    async def start(self, conversation: str, text: str, confined: bool, run: Run) -> str:
        id, output = secrets.token_hex(4), Output()
        await self._database.do(store.add, id, conversation, text, confined)
        self._tasks[id] = asyncio.create_task(run(output.add))
        # In a context of its own, since it outlasts the job that started it.
        attending = asyncio.create_task(self._attend(id, output), context=contextvars.Context())
        self._attending.add(attending)
        attending.add_done_callback(self._attending.discard)
        return id

    async def stop(self, *ids: str) -> None:
        self.stop_here(*ids)
        await self._database.do(store.ask_to_stop, ids)

    def stop_here(self, *ids: str) -> None:
        for id in ids:
            if (task := self._tasks.get(id)) and not task.cancelling():  # a second would cut the clearing up short
                task.cancel()

    async def close(self) -> None:
        self.stop_here(*self._tasks)
        if self._tasks:
            await asyncio.wait(self._tasks.values())
        if self._attending:
            await asyncio.wait(self._attending, timeout=LONGEST_PAUSE_SECONDS)
        await cancel(*self._attending)

    async def _attend(self, id: str, output: Output) -> None:
        task, pause, reported_at, new = self._tasks[id], 0.05, time.monotonic(), ""
        while id in self._tasks:
            await asyncio.wait([task], timeout=(pause := min(2 * pause, LONGEST_PAUSE_SECONDS)))
            ending, failed = _ending(task) if task.done() else ("", False)
            new = store.last_of(new + await output.take(self._mask, KEPT_BYTES, bool(ending)), KEPT_BYTES)
            try:
                if new or ending or time.monotonic() - reported_at > store.SILENT_SECONDS / 4:
                    await self._database.do(store.report, id, new, ending, failed)
                    reported_at, new = time.monotonic(), ""
                if ending:
                    del self._tasks[id]
                elif await self._database.read(store.is_to_stop, id):
                    self.stop_here(id)
            except StoreTrouble:
                await asyncio.sleep(LONGEST_PAUSE_SECONDS)


def _ending(task: asyncio.Task[Ending]) -> Ending:
    if task.cancelled():
        return "was stopped.", False
    if error := task.exception():
        return f"failed: {ENGLISH.tell_plain(error) if isinstance(error, Problem) else type(error).__name__}", True
    return task.result()
