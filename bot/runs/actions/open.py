"""An open step. The conversation's model carries it out, so a run only hands it over and takes the account."""

from collections.abc import Sequence
from dataclasses import replace

from bot.domain.turn import Change
from bot.runs.actions.action import Action
from bot.runs.actions.file import restoring
from bot.runs.run import Entry, Progress
from bot.runs.spec import Changes, Task


class OpenStep(Action):
    async def observe(self, entry: Entry, *, stop: bool = False) -> Entry:
        return await self.with_difference(replace(entry, progress=Progress.STOPPED))

    def accounted(self, entry: Entry, changes: Sequence[Change], summary: str) -> Entry:
        """The step is done if its last change went well. After a stop, only the account of it is kept."""
        texts, mask = self.run.texts, self.env.masker.mask
        lines = [
            texts("runs.did" if each.ok else "runs.tried", change=mask(each.description)[:300]) for each in changes
        ]
        lines += [texts("runs.model_said", summary=" ".join(mask(summary).split())[:300])] if summary.strip() else []
        only_files = entry.tries == 1 and all(each.to_files for each in changes)
        entry = replace(entry, note="\n".join(lines), only_files=only_files)
        if entry.progress is not Progress.RUNNING:
            return entry
        progress = Progress.NOT_RUN if not changes else Progress.DONE if changes[-1].ok else Progress.FAILED
        return replace(entry, progress=progress, tries=entry.tries - (not changes))

    @staticmethod
    def undo(entry: Entry) -> list[Task]:
        files = replace(restoring(entry), changes=Changes.FILES if entry.difference else Changes.NOTHING)
        return [files, *([] if entry.only_files and not entry.task.undo_command else Action.undo(entry))]
