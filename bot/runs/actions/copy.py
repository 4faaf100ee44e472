"""Streaming a file from one host to another. It is observed and taken back like any other file step."""

import asyncio
from dataclasses import replace

from bot.domain.problem import Problem
from bot.plans import values
from bot.plans.format.plan import Copy
from bot.runs.actions.file import ChangeFile
from bot.runs.run import Entry, Progress
from bot.store.database import StoreTrouble


class CopyFile(ChangeFile):
    async def start(self, entry: Entry) -> Entry:
        try:
            changed = await self._copy(entry)
        except StoreTrouble:
            raise
        except Problem as problem:
            try:
                entry = await self.observe(entry)
            except Problem:
                return self.troubled(entry, problem, Progress.UNKNOWN)
            return self.troubled(entry, problem) if entry.progress is Progress.WAITING else entry
        return (
            await self._done(entry) if changed else replace(entry, tries=entry.tries - 1, progress=Progress.UNCHANGED)
        )

    async def _copy(self, entry: Entry) -> bool:
        task, copy = entry.task, entry.task.step.action
        assert isinstance(copy, Copy)
        source = copy.source_host, values.in_text(copy.source, task.values)
        try:
            async with asyncio.timeout(task.seconds):
                return await self.env.snapshots.copy(
                    self.scope(entry), source, task.host, copy.path, mode=copy.mode, owner=copy.owner
                )
        except TimeoutError:
            raise Problem("rollouts.copy_too_slow", seconds=task.seconds) from None
