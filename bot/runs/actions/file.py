"""Writing or editing a file, and taking it back from its snapshots."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace
from functools import partial

from bot.domain.problem import Problem
from bot.hosts.files.versions import fingerprint_of
from bot.plans.format.plan import Edit, Write
from bot.policy.secrets import secret_names
from bot.runs import drift, edits, report
from bot.runs.actions.action import Action
from bot.runs.detached import Sighting
from bot.runs.run import Entry, Progress, Purpose, snapshot_scope
from bot.runs.spec import Changes, Kind, Task
from bot.store import snapshots
from bot.store.database import StoreTrouble
from bot.store.snapshots import Standing


class ChangeFile(Action):
    async def start(self, entry: Entry) -> Entry:
        env, task, action = self.env, entry.task, entry.task.step.action
        assert isinstance(action, Write | Edit)
        try:
            machine = env.inventory.get(task.host)
            place = await machine.find(action.path)
            old = await machine.read_whole(place, env.config.limits.file_megabytes)
            new = await self._edited(entry, old)
        except Problem as problem:
            return self.troubled(replace(entry, tries=entry.tries - 1), problem)
        same_file = (each for each in self.run.spec.steps_on(task.host) if each.path == task.path)
        private = any(secret_names(each.written) for each in same_file)
        changing = env.snapshots.change(
            self.scope(entry), task.host, place, new, mode=action.mode, owner=action.owner, private=private, old=old
        )
        return await self._outcome(entry, changing, fingerprint_of(new))

    async def observe(self, entry: Entry, *, stop: bool = False) -> Entry:
        if landed := await self.env.snapshots.landed(self.scope(entry)):
            return await self._done(entry)
        return self.sighted(entry, Sighting(Progress.UNKNOWN if landed is None else Progress.WAITING))

    @staticmethod
    def undo(entry: Entry) -> list[Task]:
        return [restoring(entry), *(Action.undo(entry) if entry.task.undo_command else [])]

    async def _edited(self, entry: Entry, old: bytes | None) -> bytes:
        edit = partial(edits.apply, self.run.spec, entry.task, old, self.env.masker, self.env.config.secrets)
        try:
            return await asyncio.to_thread(edit)
        except Problem:
            if self.run.purpose is not Purpose.RUN or not await drift.is_as_left(self.env, self.run, entry):
                raise
            return await asyncio.to_thread(edit, as_left=True)

    async def _outcome(self, entry: Entry, changing: Awaitable[bool], left: str = "") -> Entry:
        try:
            changed = await changing
        except StoreTrouble:
            raise
        except Problem as problem:
            try:
                entry = await self.observe(entry)
            except Problem:
                return self.troubled(entry, problem, Progress.UNKNOWN)
            return self.troubled(entry, problem) if entry.progress is Progress.WAITING else entry
        if not changed:
            return replace(entry, tries=entry.tries - 1, progress=Progress.UNCHANGED)
        return await self._done(entry, left)

    async def _done(self, entry: Entry, left: str = "") -> Entry:
        left = left or (await self.env.database.do(snapshots.of, self.scope(entry)))[-1].after
        return await self.with_difference(replace(entry, progress=Progress.DONE, note="", left=left))


class RestoreFiles(Action):
    """It goes by what each file holds, so one that was cut short can simply be started again."""

    async def start(self, entry: Entry) -> Entry:
        scope, redo = snapshot_scope(self.run.parent, entry.task.source), self.run.purpose is Purpose.REDO
        result = await self.env.snapshots.restore(scope, redo=redo)
        note = report.restored(result, self.run.texts)
        if result.restored and not (result.kept or result.not_revertible):
            return replace(entry, progress=Progress.DONE, note=note)
        made = await self.env.database.do(snapshots.of, scope, Standing.CHANGE if redo else Standing.REVERSAL)
        if made and not note:
            return replace(entry, progress=Progress.DONE)  # by an attempt whose end was not recorded
        if not result.not_revertible and (edited := await self._by_its_lines(entry, redo)):
            return edited
        if note:
            return replace(entry, progress=Progress.FAILED if result.not_revertible else Progress.KEPT, note=note)
        if entry.task.changes is Changes.NOTHING:
            return replace(entry, progress=Progress.UNCHANGED)
        return replace(entry, progress=Progress.KEPT, note=self.run.texts("runs.no_snapshot"))

    async def _by_its_lines(self, entry: Entry, redo: bool) -> Entry | None:
        """The hosts of a wave edit a `via` host's file in any order, so its copies can't be put back one by one."""
        task, edit = entry.task, entry.task.step.action
        if task.for_host is None or not isinstance(edit, Edit) or not edit.new:
            return None
        old, new = edit.old.split("\n"), edit.new.split("\n")
        if added := [line for line in new if line not in old]:  # other hosts' lines may lie beside it by now
            old, new = [line for line in old if line not in new], added
        step = replace(task.step, action=edit if redo else replace(edit, old="\n".join(new), new="\n".join(old)))
        ended = await ChangeFile(self.env, self.run).start(replace(entry, task=replace(task, step=step)))
        if ended.progress is Progress.UNCHANGED:  # that is our doing only if an attempt was cut short
            landed = await self.env.database.do(snapshots.of, self.scope(entry))
            return replace(entry, progress=Progress.DONE) if landed else None
        return replace(entry, progress=ended.progress, note=ended.note, cause=ended.cause)


def restoring(entry: Entry) -> Task:
    step = replace(entry.task.step, unless="")  # it passes once the file is in place
    return replace(entry.task, kind=Kind.RESTORE, step=step, changes=Changes.FILES, source=entry.position)
