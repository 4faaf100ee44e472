"""Commands: a step's, which runs on its host by itself, and a check's, whose exit status is the answer."""

import asyncio
import time

from bot.domain.problem import Phrase, Problem
from bot.runs import detached
from bot.runs.actions.action import Action
from bot.runs.detached import Sighting
from bot.runs.run import Entry, Progress
from bot.runs.spec import Changes, Task


class RunCommand(Action):
    async def start(self, entry: Entry) -> Entry:
        host, (command, variables) = self.env.inventory.get(entry.task.host), self.script(entry.task)
        try:
            seen = await detached.start(host, entry.folder, command, variables, entry.task.seconds)
        except Problem as problem:
            entry = await self.follow(entry)
            return self.troubled(entry, problem) if entry.progress is Progress.WAITING else entry
        if seen.progress is Progress.WAITING:
            return self.troubled(self.sighted(entry, seen), Phrase("runs.did_not_start"))
        return await self.follow(entry) if seen.progress is Progress.RUNNING else self.sighted(entry, seen)

    async def observe(self, entry: Entry, *, stop: bool = False) -> Entry:
        find_out = detached.stop if stop else detached.look
        return self.sighted(entry, await find_out(self.env.inventory.get(entry.task.host), entry.folder))

    async def follow(self, entry: Entry) -> Entry:
        """Across dropped connections."""
        host, limits = self.env.inventory.get(entry.task.host), self.env.config.limits
        heard, pause = time.monotonic(), 0.25
        while True:
            try:
                seen = await detached.look(host, entry.folder, detached.WATCH_SECONDS)
            except Problem as problem:
                if time.monotonic() - heard > 2 * limits.rollback_seconds + limits.connect_seconds:
                    return self.troubled(entry, problem, Progress.UNKNOWN)
                if problem.phrase.key == "runs.host_silent":
                    await host.close()
                await asyncio.sleep(pause := min(2 * pause, 15))
                continue
            if seen.progress is not Progress.RUNNING:
                return self.sighted(entry, seen)
            heard, pause = time.monotonic(), 0.25

    @staticmethod
    def undo(entry: Entry) -> list[Task]:
        return [] if entry.task.changes is Changes.NOTHING and not entry.task.undo_command else Action.undo(entry)


class RunCheck(Action):
    async def start(self, entry: Entry) -> Entry:
        try:
            host, (command, variables) = self.env.inventory.get(entry.task.host), self.script(entry.task)
            outcome = await host.run(command, seconds=entry.task.seconds, env=variables)
        except Problem as problem:
            return self.troubled(entry, problem)
        progress = Progress.DONE if outcome.ok else Progress.FAILED if outcome.exit_code else Progress.TIMED_OUT
        return self.sighted(entry, Sighting(progress, outcome.exit_code, outcome.text))
