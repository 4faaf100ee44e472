"""Writing or editing a file."""

import asyncio
from dataclasses import replace

from bot.domain.problem import Problem
from bot.plans.format.plan import Edit, Write
from bot.policy.secrets import secret_names
from bot.runs import edits
from bot.runs.actions.action import Action
from bot.runs.actions.restore import restoring
from bot.runs.detached import Sighting
from bot.runs.run import Entry, Progress
from bot.runs.spec import Task
from bot.store import snapshots
from bot.store.database import StoreTrouble


class ChangeFile(Action):
    async def start(self, entry: Entry) -> Entry:
        env, task, action = self.env, entry.task, entry.task.step.action
        assert isinstance(action, Write | Edit)
        untouched = replace(entry, tries=entry.tries - 1)
        try:
            old = await edits.read(env.inventory.get(task.host), action.path, env.config.limits)
            new = await asyncio.to_thread(edits.apply, self.run.spec, task, old, env.masker, env.config.secrets)
        except Problem as problem:
            return self.troubled(untouched, problem)
        private = isinstance(action, Write) and bool(secret_names(action.content))
        try:
            changed = await env.snapshots.change(
                self.scope(entry), task.host, action.path, new, mode=action.mode, owner=action.owner, private=private
            )
        except StoreTrouble:
            raise
        except Problem as problem:
            try:
                entry = await self.observe(entry)
            except Problem:
                return self.troubled(entry, problem, Progress.UNKNOWN)
            return self.troubled(entry, problem) if entry.progress is Progress.WAITING else entry
        return await self._done(entry) if changed else replace(untouched, progress=Progress.UNCHANGED)

    async def observe(self, entry: Entry, *, stop: bool = False) -> Entry:
        if landed := await self.env.snapshots.landed(self.scope(entry)):
            return await self._done(entry)
        return self.sighted(entry, Sighting(Progress.UNKNOWN if landed is None else Progress.WAITING))

    @staticmethod
    def undo(entry: Entry) -> list[Task]:
        return [restoring(entry), *(Action.undo(entry) if entry.task.undo_command else [])]

    async def _done(self, entry: Entry) -> Entry:
        changes = await self.env.database.do(snapshots.of, self.scope(entry))
        return await self.with_difference(replace(entry, progress=Progress.DONE, note="", left=changes[-1].after))
