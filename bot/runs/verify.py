"""Short jobs that need no journal: repeating checks, rehearsing, and undoing a conversation's edits."""

import secrets
from dataclasses import replace

from bot.bus import jobs, outbox
from bot.bus.jobs import Job
from bot.domain.chat import Address, File
from bot.domain.work import Work
from bot.i18n.texts import Texts
from bot.plans.format.parse import parse
from bot.runs import compile, report
from bot.runs.rehearsal import Rehearsal
from bot.runs.steps import Steps
from bot.runs.work import Rehearse, UndoEdits, Verify
from bot.store import runs
from bot.store.database import Database
from bot.store.runs import Progress
from bot.store.schema import Tx


class Errands:
    def __init__(self, database: Database, steps: Steps, rehearsal: Rehearsal) -> None:
        self._database, self._steps, self._rehearsal = database, steps, rehearsal

    async def verify(self, job: Job, work: Verify) -> None:
        run, texts = await self._database.do(runs.get, work.run), Texts(work.language, job.address.platform)
        if job.stopped:
            return None
        if job.attempts > 1:  # a check is a command like any other: it is not repeated unasked
            return await self._reply(job, texts("runs.verify_cut", slug=run.slug))
        checks = compile.of_checks(parse(run.text), self._steps.config.limits)
        results = [await self._steps.check(entry, texts) if entry.command else entry for entry in checks]
        passed, total = (
            sum(each.progress is Progress.DONE for each in results),
            sum(bool(each.command) for each in checks),
        )
        head = texts("runs.verified", slug=run.slug, revision=run.revision, passed=passed, total=total)
        body = "\n\n".join(report.block(entry, None, texts) for entry in results)
        return await self._reply(job, *report.fitted(head, body, f"{run.slug}-checks.md"))

    async def rehearse(self, job: Job, work: Rehearse) -> None:
        if not job.stopped:
            slug, texts = work.slug, Texts(work.language, job.address.platform)
            body = await self._rehearsal.describe(self._steps.named(work.plan), texts)
            await self._reply(job, *report.fitted(texts("runs.rehearsed", slug=slug), body, f"{slug}-rehearsal.md"))

    async def undo_edits(self, job: Job, work: UndoEdits) -> None:
        scope, texts, snapshots = work.scope, Texts(work.language, job.address.platform), self._steps.snapshots
        if (redo := work.redo) is None:
            redo = not await snapshots.pending(scope)  # fixed first, or a second attempt would undo the undo
            await self._database.do(jobs.note, job, replace(work, redo=redo))
        body = report.restored(await snapshots.restore(scope, redo=redo), texts)
        head = texts("runs.no_edits" if not body else "runs.edits_redone" if redo else "runs.edits_undone")
        await self._reply(job, *report.fitted(head, body, "undo.md"))

    async def _reply(self, job: Job, text: str, file: File | None = None) -> None:
        def reply(tx: Tx) -> None:
            jobs.finish(tx, job)
            outbox.say(tx, job.address, text, file)

        await self._database.do(reply)


def post(tx: Tx, address: Address, work: Work) -> None:
    jobs.post(tx, address, f"{work.KIND}:{secrets.token_hex(4)}", work)
