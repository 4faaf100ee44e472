"""The way in to runs. A request is a row and a job; the work happens in the job, and its results go to the outbox."""

import contextlib
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.bus import jobs
from bot.bus.jobs import Job, LostClaim
from bot.bus.questions import Question
from bot.bus.worker import Handlers
from bot.config.schema import Config
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.hosts.files.snapshots import Snapshots
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.i18n.texts import Texts
from bot.plans import ledger
from bot.plans.format.parse import parse
from bot.plans.format.plan import Plan
from bot.policy.secrets import Masker
from bot.runs import compile, decisions, detached, drift, locks, preflight, report, transitions, undo
from bot.runs.executor import Course
from bot.runs.rehearsal import Rehearsal
from bot.runs.steps import Steps
from bot.runs.verify import Errands, post
from bot.runs.work import Advance, Rehearse, Tidy, UndoEdits, Verify
from bot.store import audit, runs
from bot.store.database import Database, StoreTrouble
from bot.store.runs import Progress, Purpose, Run, Stage, Task
from bot.store.schema import Tx

log = logging.getLogger(__name__)

STALE_SECONDS = 15 * 60  # a go-ahead that no worker took up for this long is asked about again
HANDOVER_SECONDS = 10


@dataclass(frozen=True)
class Done:
    """A change that really ran during an open step."""

    description: str
    ok: bool


@dataclass(frozen=True)
class Active:
    slug: str
    step: int
    steps: int


class Runner:
    scope = staticmethod(compile.scope)

    def __init__(
        self,
        config: Config,
        database: Database,
        inventory: Inventory,
        masker: Masker,
        snapshots: Snapshots,
        shell: ReadOnlyShell,
    ) -> None:
        self._config, self._database = config, database
        self._steps = Steps(config, inventory, masker, snapshots)
        errands = Errands(database, self._steps, Rehearsal(config, inventory, masker, shell))
        self.handlers: Handlers = {
            Advance: self._advance,
            Tidy: self._tidy,
            Verify: errands.verify,
            Rehearse: errands.rehearse,
            UndoEdits: errands.undo_edits,
        }

    async def remember_files(self, slug: str, digest: str, plan: Plan) -> None:
        await drift.remember(
            self._database,
            self._steps.snapshots,
            drift.baseline_of(slug, digest),
            drift.watched(self._steps.named(plan)),
        )

    def start(
        self, tx: Tx, slug: str, digest: str, address: Address, texts: Texts, person: str, *, review: bool = False
    ) -> None:
        if self.adopt(tx, slug, address):
            return
        for other in runs.of_plan(tx, slug):
            if other.stage is Stage.ASKING and not other.spent:
                transitions.pause(tx, replace(other, ended_at=time.time()), Stage.CANCELLED)
            elif other.stage in runs.UNDER_WAY:
                raise Problem("runs.already_running", slug=slug)
        if not (record := ledger.get(tx, slug)) or record.digest != digest:
            raise Problem("plans.changed", slug=slug)
        text = ledger.text_of(tx, slug, record.revision)
        entries = compile.of_plan(self._steps.named(parse(text)), self._config.limits)
        hosts = tuple(dict.fromkeys(entry.host for entry in entries if entry.task is not Task.CHECK))
        run = Run(0, slug, digest, address, texts.language, person, text, time.time(), Stage.WORKING)
        run = replace(run, review=review, revision=record.revision, hosts=hosts, entries=entries)
        transitions.proceed(tx, runs.add(tx, replace(run, baseline=drift.baseline_of(slug, digest))))

    def adopt(self, tx: Tx, slug: str, address: Address) -> bool:
        """Report here on a run whose process is gone, such as a closed terminal's. False if the plan has none."""
        for run in runs.of_plan(tx, slug):
            if run.stage not in runs.UNDER_WAY or run.address == address or locks.is_attended(tx, run):
                continue
            job = transitions.job_of(tx, run)
            if (job and not job.attempts and time.time() - job.created_at < HANDOVER_SECONDS) or (
                not job and run.address.route == run.address.platform
            ):
                continue
            jobs.withdraw(tx, [job.id] if job else [])
            transitions.proceed(tx, replace(run, address=address, round=run.round + 1), recover=True)
            return True
        return False

    def answer(self, tx: Tx, question: Question, choice: str, person: str) -> None:
        decisions.answer(tx, self._config, question, choice, person)

    def stop(self, tx: Tx, address: Address) -> bool:
        errands = [job.id for kind in (Verify, Rehearse) for job in jobs.waiting(tx, address, kind=kind)]
        left_running = [
            run
            for run in runs.busy(tx, time.time())
            if run.stage is Stage.INTERRUPTED and any(entry.progress is Progress.RUNNING for entry in run.entries)
        ]
        here = [run for run in (*runs.under_way(tx), *left_running) if run.address == address]
        for run in here:
            if not transitions.job_of(tx, run):
                transitions.proceed(tx, run)
        jobs.stop(tx, errands + [job.id for run in here if (job := transitions.job_of(tx, run))])
        return bool(here or errands)

    def active(self, tx: Tx, address: Address) -> list[Active]:
        return [
            Active(
                run.slug,
                min(run.current.position + 1, len(run.steps)) if run.current else len(run.steps),
                len(run.steps),
            )
            for run in runs.under_way(tx)
            if run.address == address
        ]

    def finish_open_step(
        self, tx: Tx, run: int, changes: Sequence[Done], summary: str, tokens: int, cost: float
    ) -> None:
        """The step is done if its last change went well. After a stop, only the account of it is kept."""
        found = runs.get(tx, run)
        entry, texts, mask = found.current, report.texts_of(found), self._steps.masker.mask
        found = runs.update(tx, found, tokens=found.tokens + tokens, cost=found.cost + cost)
        if entry is None or entry.task is not Task.OPEN:
            return
        lines = [
            texts("runs.did" if each.ok else "runs.tried", change=mask(each.description)[:300]) for each in changes
        ]
        lines += [texts("runs.model_said", summary=" ".join(mask(summary).split())[:300])] if summary.strip() else []
        entry = replace(entry, note="\n".join(lines))
        if found.stage is not Stage.DELEGATED:
            runs.record(tx, found, entry)
            return
        progress = Progress.NOT_RUN if not changes else Progress.DONE if changes[-1].ok else Progress.FAILED
        found = runs.record(tx, found, replace(entry, progress=progress, tries=entry.tries - (not changes)))
        transitions.proceed(tx, replace(found, lease_until=time.time() + HANDOVER_SECONDS))

    def undo(self, tx: Tx, slug: str, address: Address, texts: Texts, person: str) -> None:
        if self.adopt(tx, slug, address):
            return
        if any(run.stage in runs.UNDER_WAY for run in runs.of_plan(tx, slug)):
            raise Problem("runs.already_running", slug=slug)
        undo.request(tx, slug, address, texts, person)

    def verify(self, tx: Tx, slug: str, address: Address, texts: Texts) -> None:
        run = next((each for each in runs.of_plan(tx, slug) if each.spent and each.purpose is Purpose.RUN), None)
        if run is None:
            raise Problem("runs.never_ran", slug=slug)
        if not any(entry.task is Task.CHECK and entry.command for entry in run.entries):
            raise Problem("runs.no_checks", slug=slug)
        audit.append(tx, "verify_started", plan=slug, revision=run.revision, conversation=address.key)
        post(tx, address, Verify(run.id, texts.language))

    def rehearse(self, tx: Tx, slug: str, plan: Plan, address: Address, texts: Texts) -> None:
        post(tx, address, Rehearse(slug, plan, texts.language))

    def undo_edits(self, tx: Tx, scope: str, address: Address, texts: Texts) -> None:
        jobs.post(tx, address, "run_undo_edits", UndoEdits(scope, texts.language))

    async def _advance(self, job: Job, work: Advance) -> None:
        run = await self._database.do(runs.get, work.run)
        course = Course(self._database, self._steps, job, run)
        if job.stopped:
            return await course.halt(Stage.STOPPED)
        if job.attempts > 1 or work.recover or time.time() - job.created_at > STALE_SECONDS:
            return await course.halt(Stage.INTERRUPTED)
        try:
            if await preflight.admit(course):
                await course.go()
        except (StoreTrouble, LostClaim):
            raise
        except Problem as problem:
            await course.halt(Stage.FAILED, problem)
        except Exception:
            log.exception("The run of %s broke off", run.slug)
            await course.halt(Stage.INTERRUPTED)
        return None

    async def _tidy(self, job: Job, work: Tidy) -> None:
        """Note the files of a run that waits, and remove folders that nothing needs any more."""
        run = await self._database.do(runs.get, work.run)
        plan = self._steps.named(parse(run.text))
        if run.purpose is Purpose.RUN and run.spent and run.baseline and run.stage not in (Stage.DONE, Stage.WORKING):
            places = preflight.remaining_files(plan, run)
            await drift.remember(self._database, self._steps.snapshots, run.baseline, places)
        if run.stage in runs.UNDER_WAY:
            return
        folders = [
            (host, folder) for host, folder in run.folders.items() if not preflight.needs_folder(plan, run, host)
        ]
        if run.stage is Stage.UNDONE:
            folders += (await self._database.do(runs.get, run.parent)).folders.items()
        for host, folder in folders:
            with contextlib.suppress(Problem):
                await detached.remove_folder(self._steps.inventory.get(host), folder)
