"""One stretch of a run, from taking its hosts until it ends or needs somebody."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bot.bus import jobs
from bot.bus.jobs import Job
from bot.domain.markdown import fence
from bot.domain.problem import Phrase, Problem
from bot.i18n.texts import ENGLISH
from bot.plans.card import step_text
from bot.plans.format.parse import parse
from bot.runs import report, transitions
from bot.runs.rollback import scope, timer
from bot.runs.rollback.scope import Rescue
from bot.runs.steps import Steps
from bot.runs.work import OpenStepDue
from bot.store import runs
from bot.store.database import Database, StoreTrouble
from bot.store.runs import Entry, Progress, Purpose, Run, Stage, Task
from bot.store.schema import Tx

CLOCK_SLACK_SECONDS = 3600
CHECKLIST_SECONDS = 1  # quick steps share one edit of the message


class Course:
    def __init__(self, database: Database, steps: Steps, job: Job, run: Run) -> None:
        self.database, self.steps, self.job, self.run = database, steps, job, run
        self.plan, self.texts = steps.named(parse(run.text)), report.texts_of(run)
        self._shown_at = 0.0
        self._outcome: Entry | None = None  # goes into the same transaction as whatever follows it

    @property
    def _rolled_back(self) -> bool:
        return any(entry.progress is Progress.ROLLED_BACK for entry in self.run.entries)

    async def write(self, turn: Callable[[Tx, Run], Run], *, unless_stopped: bool = False) -> None:
        """One journal transaction. It fails if another worker has taken the job."""

        def held(tx: Tx) -> Run | None:
            stopped = jobs.hold(tx, self.job)
            if self._outcome:
                runs.record(tx, self.run, self._outcome)
            return None if stopped and unless_stopped else turn(tx, self.run)

        if (run := await self.database.do(held)) is None:
            raise asyncio.CancelledError  # the worker calls again, with `stopped` set
        self.run, self._outcome = run, None

    async def leave(self, turn: Callable[[Tx, Run], Any], *, unless_stopped: bool = True) -> None:
        """The job's last transaction."""

        def last(tx: Tx, run: Run) -> Run:
            jobs.finish(tx, self.job)
            turn(tx, run)
            return run

        await self.write(last, unless_stopped=unless_stopped)

    async def record(self, entry: Entry) -> None:
        await self.write(lambda tx, run: runs.record(tx, run, entry))

    async def go(self) -> None:
        for each in self.run.steps:
            if each.task is Task.OPEN and each.tries and not each.difference:
                await self.record(await self.steps.with_difference(self.run, each))
        if (entry := self.run.current) and not await self._take_up(entry):
            return await self._end()
        while (entry := self.run.current) and entry.progress is Progress.WAITING:
            if self.run.review and entry.task is not Task.CHECK and self.run.decision not in ("step", "unguarded"):
                return await self.leave(lambda tx, run: self._ask_review(tx, run, entry))
            if failed := await self._failed_step_behind(entry):
                return await self.leave(lambda tx, run: self._ask_before_undoing(tx, run, entry, failed))
            if entry.task is Task.OPEN:
                return await self.leave(lambda tx, run: self._delegate(tx, run, entry))
            await self._perform(entry)
        return await self._end()

    async def halt(self, stage: Stage, problem: Problem | None = None) -> None:
        """Find out where the run stands, say so and wait for a person."""
        if (entry := self.run.current) and entry.in_doubt:
            await self._look_into(entry, stop=stage is Stage.STOPPED)
        remark = self.steps.masker.mask(self.texts.tell(problem)) if problem else ""
        if not self.run.spent and stage is not Stage.INTERRUPTED:
            text = f"{self.texts('runs.not_started', slug=self.run.slug)} {remark}".strip()
            failure = self.steps.masker.mask(ENGLISH.tell_plain(problem)) if problem else ""
            await self.leave(lambda tx, run: transitions.cancel(tx, run, text, failure), unless_stopped=False)
        elif all(each.settled for each in self.run.entries) and self.run.spent:
            await self._end()
        else:
            await self.leave(
                lambda tx, run: transitions.end(tx, run, stage, remark), unless_stopped=not self.job.stopped
            )

    async def _take_up(self, entry: Entry) -> bool:
        """Apply what a person chose for the entry that the run stopped at. False if it is still stuck there."""
        decision = self.run.decision
        if entry.in_doubt:
            await self._look_into(entry)
            if (entry := self.run.entries[entry.position]).progress is Progress.RUNNING:
                await self._show()
                await self._conclude(await self.steps.follow(entry, self.texts))
                decision = ""  # it was chosen without knowing this outcome
            if (entry := self.run.entries[entry.position]).timer or self._rolled_back:
                return False
        if entry.settled or not decision:
            return await self._decided("", entry)
        if decision == "skip":
            return await self._decided("", replace(entry, progress=Progress.SKIPPED, timer=""))
        if decision in ("retry", "unguarded") or (entry.task in transitions.REPEATABLE and decision == "continue"):
            return await self._decided("step" if decision == "retry" else decision, transitions.afresh(entry))
        return True

    async def _decided(self, decision: str, entry: Entry) -> bool:
        if (decision, entry) != (self.run.decision, self.run.entries[entry.position]):
            await self.write(lambda tx, run: runs.update(tx, runs.record(tx, run, entry), decision=decision))
        return True

    async def _look_into(self, entry: Entry, *, stop: bool = False) -> None:
        if entry.progress in (Progress.RUNNING, Progress.UNKNOWN):
            entry = await self.steps.examine(self.run, entry, stop=stop)
        if entry.progress is Progress.RUNNING:
            await self.record(entry)
        else:
            await self._conclude(entry, patient=False)

    async def _perform(self, entry: Entry) -> None:
        way_back = None if self.run.decision == "unguarded" else self._rescue(entry)
        name = f"{self.run.folders.get(entry.host)}/{entry.position + 1}-{secrets.token_hex(4)}"
        limits = self.steps.config.limits
        entry = replace(
            transitions.afresh(entry),
            progress=Progress.RUNNING,
            tries=entry.tries + 1,
            busy_until=time.time() + entry.seconds + limits.rollback_seconds + CLOCK_SLACK_SECONDS,
            folder=name if entry.task is Task.COMMAND else "",
            timer=f"{name}-timer" if way_back else "",
        )
        await self.write(lambda tx, run: _intend(tx, run, entry), unless_stopped=True)
        showing = asyncio.create_task(self._show())
        try:
            await self._attempt(entry, name, way_back)
        finally:
            showing.cancel()

    async def _attempt(self, entry: Entry, name: str, way_back: Rescue | None) -> None:
        if way_back and (problem := await self._arm(entry, name, way_back)):
            unarmed = replace(entry, tries=entry.tries - 1, unarmed=True)
            with contextlib.suppress(Problem):  # it may be ticking although the answer was lost
                await timer.disarm(self.steps.inventory.get(entry.host), entry.timer)
                unarmed = replace(unarmed, timer="")
            why = Phrase("runs.not_armed", reason=problem.phrase)
            return await self.record(self.steps.troubled(unarmed, why, self.texts))
        if (entry := await self._act(entry)).timer:
            return await self._conclude(entry)
        self.run, self._outcome = self.run.having(entry), entry
        return None

    async def _act(self, entry: Entry) -> Entry:
        if entry.task is Task.COMMAND:
            return await self.steps.command(entry, self.texts)
        if entry.task is Task.CHECK:
            return await self.steps.check(entry, self.texts)
        if entry.task is Task.RESTORE:
            return await self.steps.restore(self.run, entry, self.plan.steps[entry.number - 1])
        return await self.steps.file(self.run, entry, self.plan)

    async def _arm(self, entry: Entry, step: str, way_back: Rescue) -> Problem | None:
        config = self.steps.config
        if way_back.empty:
            return Problem("runs.no_way_back")
        host, seconds, sudo = (
            self.steps.inventory.get(entry.host),
            config.limits.rollback_seconds,
            config.hosts[entry.host].sudo,
        )
        try:
            await timer.arm(host, entry.timer, step, way_back, config.secrets, seconds, sudo)
        except Problem as problem:
            return problem
        return None

    async def _conclude(self, entry: Entry, *, patient: bool = True) -> None:
        """Record the outcome, and then the verdict of the entry's timer."""
        await self.record(entry)
        if not entry.timer:
            return
        verdict = await self.steps.verdict(entry, patient=patient)
        if verdict is None:
            why = Phrase("runs.locked_out", host=entry.host)
            await self.record(self.steps.troubled(entry, why, self.texts, entry.progress))
        elif not verdict.fired:
            await self.record(replace(entry, timer="", note="" if entry.progress is Progress.DONE else entry.note))
        else:
            why = Phrase("runs.rolled_back" if verdict.clean else "runs.rolled_back_partly", host=entry.host)
            way_back = self._rescue(entry)
            taken_back = way_back.steps if way_back else ()
            progress = Progress.ROLLED_BACK if entry.number in taken_back else entry.progress
            output = self.steps.tail(f"{entry.output}\n{verdict.log}".strip())
            entry = self.steps.troubled(replace(entry, timer="", output=output), why, self.texts, progress)
            await self.write(lambda tx, run: _roll_back(tx, runs.record(tx, run, entry), taken_back))

    def _rescue(self, entry: Entry) -> Rescue | None:
        if self.run.purpose is not Purpose.RUN or entry.task not in (Task.COMMAND, Task.FILE):
            return None
        skipped = {each.number for each in self.run.steps if each.progress is Progress.SKIPPED}
        return scope.for_step(self.plan, entry.number, skipped)

    async def _end(self) -> None:
        entry = self.run.current
        if all(each.settled for each in self.run.entries):
            stage = Stage.UNDONE if self.run.purpose is Purpose.UNDO else Stage.DONE
        else:
            stage = Stage.INTERRUPTED if entry and entry.in_doubt else Stage.FAILED
        await self.leave(lambda tx, run: transitions.end(tx, run, stage), unless_stopped=False)

    async def _show(self) -> None:
        await asyncio.sleep(self._shown_at + CHECKLIST_SECONDS - time.monotonic())
        self._shown_at = time.monotonic()
        with contextlib.suppress(StoreTrouble):  # the next journal entry will meet it too
            await self.database.do(transitions.show, self.run)

    def _ask_review(self, tx: Tx, run: Run, entry: Entry) -> None:
        transitions.show(tx, run := transitions.pause(tx, run, Stage.ASKING))
        head = self.texts("runs.review", slug=run.slug, number=entry.number, total=len(run.steps))
        shown = self.steps.masker.mask(step_text(entry.number, self.plan.steps[entry.number - 1], self.texts))
        text, file = report.fitted(head, shown, f"{run.slug}-{entry.number}.md")
        transitions.ask(tx, run, text, ["step", "skip", "rest", "stop"], file)

    async def _failed_step_behind(self, entry: Entry) -> Entry | None:
        """`mkdir` fails because the folder is there, and its undo would delete what the plan never made."""
        if self.run.purpose is not Purpose.UNDO or not entry.command or entry.tries or self.run.decision == "step":
            return None
        step = (await self.database.do(runs.get, self.run.parent)).steps[entry.number - 1]
        failed = step.progress in (Progress.FAILED, Progress.SKIPPED)
        return step if failed and not scope.only_reloads(entry.command) else None

    def _ask_before_undoing(self, tx: Tx, run: Run, entry: Entry, failed: Entry) -> None:
        run = transitions.pause(tx, run, Stage.ASKING)
        command = fence(self.steps.masker.mask(entry.command) + "\n", "sh")
        body = "\n".join([report.block(failed, None, self.texts, brief=True), self.texts("plans.card_undo"), command])
        text, file = report.fitted(self.texts("runs.what_next", slug=run.slug), body, f"{run.slug}-undo.md")
        transitions.ask(tx, run, text, ["undo", "skip", "stop"], file)

    def _delegate(self, tx: Tx, run: Run, entry: Entry) -> None:
        run = _intend(tx, run, replace(entry, progress=Progress.RUNNING, tries=entry.tries + 1))
        transitions.show(tx, run)
        runs.update(tx, run, stage=Stage.DELEGATED, lease_until=time.time() + entry.seconds)
        jobs.post(tx, run.address, jobs.INBOX, OpenStepDue(run.id, run.slug, entry.number, run.text, run.person))


def _intend(tx: Tx, run: Run, entry: Entry) -> Run:
    run = runs.record(tx, run, entry)
    return runs.update(tx, run, decision="") if run.decision else run


def _roll_back(tx: Tx, run: Run, numbers: tuple[int, ...]) -> Run:
    for entry in run.steps:
        if entry.number in numbers:
            run = runs.record(tx, run, replace(entry, progress=Progress.ROLLED_BACK))
    return run
