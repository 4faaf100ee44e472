"""A step's command, which runs on its host by itself."""

import asyncio
import shlex
import time
from dataclasses import replace

from bot.domain.problem import Phrase, Problem
from bot.runs import detached
from bot.runs.actions.action import LONGEST_SAVED, Action
from bot.runs.detached import Sighting
from bot.runs.run import Entry, Progress
from bot.runs.spec import Changes, Task


class RunCommand(Action):
    async def start(self, entry: Entry) -> Entry:
        host, (command, variables) = self.env.inventory.get(entry.task.host), self.script(entry.task)
        if entry.task.step.save:
            command = f"exec >{_output_file(entry)}; {command}"
        try:
            seen = await detached.start(host, entry.folder, command, variables, entry.task.seconds)
        except Problem as problem:
            entry = await self.follow(entry)
            return self.troubled(entry, problem) if entry.progress is Progress.WAITING else entry
        if seen.progress is Progress.WAITING:
            return self.troubled(self.sighted(entry, seen), Phrase("runs.did_not_start"))
        return await self.follow(entry) if seen.progress is Progress.RUNNING else await self._ended(entry, seen)

    async def observe(self, entry: Entry, *, stop: bool = False) -> Entry:
        find_out = detached.stop if stop else detached.look
        return await self._ended(entry, await find_out(self.env.inventory.get(entry.task.host), entry.folder))

    async def follow(self, entry: Entry) -> Entry:
        """Across dropped connections."""
        host, limits = self.env.inventory.get(entry.task.host), self.env.config.limits
        heard, pause, wait = time.monotonic(), 0.25, 0
        while True:
            try:
                seen = await detached.look(host, entry.folder, wait)
            except Problem as problem:
                if time.monotonic() - heard > 2 * limits.rollback_seconds + limits.connect_seconds:
                    return self.troubled(entry, problem, Progress.UNKNOWN)
                self.tell(replace(entry, note=self.run.texts("runs.connection_lost")))
                if problem.phrase.key == "runs.host_silent":
                    await host.close()
                await asyncio.sleep(pause := min(2 * pause, 15))
                continue
            if seen.progress is not Progress.RUNNING:
                return await self._ended(entry, seen)
            self.tell(self.sighted(entry, seen))
            heard, pause, wait = time.monotonic(), 0.25, detached.WATCH_SECONDS

    @staticmethod
    def undo(entry: Entry) -> list[Task]:
        return [] if entry.task.changes is Changes.NOTHING and not entry.task.undo_command else Action.undo(entry)

    async def _ended(self, entry: Entry, seen: Sighting) -> Entry:
        if not entry.task.step.save or seen.progress in (Progress.WAITING, Progress.RUNNING):
            return self.sighted(entry, seen)
        host, fetch = self.env.inventory.get(entry.task.host), f"head -c {LONGEST_SAVED + 1} {_output_file(entry)}"
        try:
            if not (outcome := await host.run(fetch, seconds=detached.WATCH_SECONDS)).ok:
                raise detached.trouble(outcome)
        except Problem as problem:  # looking again will fetch it, without running the step twice
            lost = seen.progress is Progress.DONE
            return self.troubled(entry, problem, Progress.UNKNOWN) if lost else self.sighted(entry, seen)
        if seen.progress is Progress.DONE:
            return self.with_saved(self.sighted(entry, seen), outcome.stdout)
        return self.sighted(entry, replace(seen, output=outcome.stdout.decode(errors="replace") + seen.output))


def _output_file(entry: Entry) -> str:
    return shlex.quote(f"{entry.folder}-saved")
