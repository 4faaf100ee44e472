"""Streaming a file from one host to another. It is observed and taken back like any other file step."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from bot.domain.problem import Problem
from bot.hosts.files.snapshots import label
from bot.plans import values
from bot.plans.format.plan import Copy
from bot.runs.actions.file import ChangeFile
from bot.runs.run import Entry, Progress


class CopyFile(ChangeFile):
    async def start(self, entry: Entry) -> Entry:
        checksum = self._delivered(entry)

        def require_the_same(found: str) -> None:
            nonlocal checksum
            if checksum not in ("", found):
                raise Problem("rollouts.source_changed", file=label(*self._source(entry)))
            checksum = found

        ended = await self._outcome(entry, self._copy(entry, require_the_same))
        return replace(ended, left=checksum) if ended.progress is Progress.UNCHANGED else ended

    async def _copy(self, entry: Entry, accept: Callable[[str], None]) -> bool:
        task, copy, source = entry.task, entry.task.step.action, self._source(entry)
        assert isinstance(copy, Copy)
        try:
            async with asyncio.timeout(task.seconds):
                return await self.env.snapshots.copy(
                    self.scope(entry), source, task.host, copy.path, mode=copy.mode, owner=copy.owner, accept=accept
                )
        except TimeoutError:
            raise Problem("rollouts.copy_too_slow", seconds=task.seconds) from None

    def _delivered(self, entry: Entry) -> str:
        """The checksum of what another host has got from this source. Later waves must get what the canary got."""
        others = (each for each in self.run.entries if each.left and each.task.number == entry.task.number)
        return next((each.left for each in others if self._source(each) == self._source(entry)), "")

    def _source(self, entry: Entry) -> tuple[str, str]:
        task = self.run.with_outputs(entry).task
        assert isinstance(task.step.action, Copy)
        return task.step.action.source_host, values.in_text(task.step.action.source, task.values)
