"""Customers' requests, sent from the client for as long as a run or an undo lasts."""

import asyncio
import contextlib
import shlex
from collections.abc import AsyncIterator, Sequence

from bot.domain.package_data import data_text
from bot.domain.waiting import cancel
from bot.hosts.host import Host

_UNTIL_CANCELLED = 7 * 24 * 3600


class Traffic:
    def __init__(self, client: Host, urls: Sequence[str]) -> None:
        self._client, self._urls = client, urls
        self._output, self._answered = bytearray(), asyncio.Event()

    @property
    def answers(self) -> list[str]:
        """For each request, "ok" or what went wrong."""
        return self._output.decode(errors="replace").split("\n")[:-1]

    @property
    def failures(self) -> list[str]:
        return [answer for answer in self.answers if answer != "ok"]

    @property
    def objection(self) -> str:
        failures = self.failures
        return f"{len(failures)} of {len(self.answers)} requests failed, first {failures[0]}" if failures else ""

    @contextlib.asynccontextmanager
    async def flowing(self) -> AsyncIterator[None]:
        if not self._urls:
            yield
            return
        command, program = shlex.join(["python3", "-IS", "-", *self._urls]), data_text("exam/hard/traffic.python")
        sending = asyncio.create_task(
            self._client.run(command, seconds=_UNTIL_CANCELLED, stdin=program.encode(), sink=self._note)
        )
        try:
            await self._more_answers(1)
            yield
            await self._more_answers(6)  # so that the last step's effect is met, on whichever host of a pool
        finally:
            await cancel(sending)

    def _note(self, data: bytes) -> None:
        self._output += data
        self._answered.set()

    async def _more_answers(self, count: int) -> None:
        wanted = len(self.answers) + count
        while len(self.answers) < wanted:
            self._answered.clear()
            await self._answered.wait()
