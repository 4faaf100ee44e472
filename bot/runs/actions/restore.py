"""Taking a step's files back from their snapshots, or, in a redo, forward again."""

from dataclasses import replace

from bot.runs import report
from bot.runs.actions.action import Action
from bot.runs.run import Entry, Progress, Purpose, snapshot_scope
from bot.runs.spec import Changes, Kind, Task
from bot.store import snapshots
from bot.store.snapshots import Standing


class RestoreFiles(Action):
    """It goes by what each file holds, so one that was cut short can simply be started again."""

    async def start(self, entry: Entry) -> Entry:
        scope, redo = snapshot_scope(self.run.parent, entry.task.source), self.run.purpose is Purpose.REDO
        result = await self.env.snapshots.restore(scope, redo=redo)
        if note := report.restored(result, self.run.texts):
            progress = Progress.FAILED if result.not_revertible else Progress.KEPT if result.kept else Progress.DONE
            return replace(entry, progress=progress, note=note)
        if await self.env.database.do(snapshots.of, scope, Standing.CHANGE if redo else Standing.REVERSAL):
            return replace(entry, progress=Progress.DONE)  # by an attempt whose end was not recorded
        if entry.task.changes is Changes.NOTHING:
            return replace(entry, progress=Progress.UNCHANGED)
        return replace(entry, progress=Progress.KEPT, note=self.run.texts("runs.no_snapshot"))


def restoring(entry: Entry) -> Task:
    return replace(entry.task, kind=Kind.RESTORE, changes=Changes.FILES, source=entry.position)
