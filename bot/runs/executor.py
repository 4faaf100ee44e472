"""One stretch of a run: it starts what the scheduler allows and journals it, until the run ends or needs somebody."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bot.bus import jobs
from bot.bus.jobs import Job, LostClaim
from bot.domain.markdown import fence
from bot.domain.problem import Problem
from bot.domain.waiting import cancel
from bot.i18n.texts import ENGLISH
from bot.runs import drift, journal, report, scheduler, transitions
from bot.runs.actions.action import Action
from bot.runs.actions.kinds import ACTIONS
from bot.runs.card import step_text
from bot.runs.environment import Environment
from bot.runs.rollback import scope, timer
from bot.runs.rollback.scope import Rescue
from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.scheduler import Ask, Delegate, End, Start
from bot.runs.spec import Kind
from bot.runs.work import OpenStepDue
from bot.store.database import StoreTrouble
from bot.store.schema import Tx
from bot.store.tables import RunState

CLOCK_SLACK_SECONDS = 3600
CHECKLIST_SECONDS = 1  # quick steps share one edit of the message


class Executor:
    def __init__(self, env: Environment, job: Job, run: Run) -> None:
        self.env, self.job, self.run = env, job, run
        self._stored = run
        self._outcomes: list[Entry] = []  # they go into the same transaction as whatever follows them
        self._writing, self._shown_at = asyncio.Lock(), 0.0

    async def write(self, change: Callable[[Tx, Run], Run] = lambda tx, run: run) -> None:
        """One journal transaction. It fails if another worker has the job; after a stop, only outcomes are kept."""

        def held(tx: Tx, outcomes: list[Entry]) -> Run | None:
            newly_stopped = jobs.hold(tx, self.job) and not self.job.stopped
            run = journal.record(tx, self._stored, *outcomes)
            return None if newly_stopped else change(tx, run)

        async with self._writing:
            outcomes = list(self._outcomes)
            if (run := await self.env.database.do(held, outcomes)) is None:
                raise LostClaim  # the worker calls again, with `stopped` set
            del self._outcomes[: len(outcomes)]
            self._stored, self.run = run, run.having(*self._outcomes)

    async def leave(self, change: Callable[[Tx, Run], Any]) -> None:
        """The job's last transaction."""

        def last(tx: Tx, run: Run) -> Run:
            jobs.finish(tx, self.job)
            change(tx, run)
            return run

        await self.write(last)

    async def go(self) -> None:
        await self._note_differences()
        for entry in scheduler.front(self.run):
            await self._take_up(entry)
        match await self._work():
            case Ask(entry):
                await self.leave(lambda tx, run: self._ask(tx, run, entry))
            case Delegate(entry):
                await self.leave(lambda tx, run: _delegate(tx, run, entry))
            case End(state):
                if state is RunState.DONE:
                    await drift.note_what_is_left(self.env, self.run)
                await self.leave(lambda tx, run: transitions.end(tx, run, state))

    async def halt(self, state: RunState, problem: Problem | None = None) -> None:
        """Find out where the run stands, say so and wait for a person."""
        for entry in (each for each in self.run.entries if each.in_doubt):
            await self._look_into(entry, stop=state is RunState.STOPPED)
        await self._note_differences()
        mask = self.env.masker.mask
        remark, failure = (
            (mask(self.run.texts.tell(problem)), mask(ENGLISH.tell_plain(problem))) if problem else ("", "")
        )
        if not self.run.spent and state is not RunState.INTERRUPTED:
            await self.leave(lambda tx, run: transitions.cancel(tx, run, remark, failure))
        elif self.run.spent and all(each.settled for each in self.run.entries):
            await self.leave(lambda tx, run: transitions.end(tx, run, scheduler.finished(run)))
        else:
            await self.leave(lambda tx, run: transitions.end(tx, run, state, remark))

    async def _work(self) -> Ask | Delegate | End:
        working: set[asyncio.Task[None]] = set()
        try:
            while isinstance(next_up := scheduler.schedule(self.run), Start) or working:
                if isinstance(next_up, Start):
                    for entry in next_up.entries:
                        working.add(asyncio.create_task(self._attempt(*await self._intend(entry))))
                elif self._outcomes:
                    await self.write()
                done, working = await asyncio.wait(working, return_when=asyncio.FIRST_COMPLETED)
                await asyncio.gather(*done)
        finally:
            await cancel(*working)
        return next_up

    async def _intend(self, entry: Entry) -> tuple[Entry, str, Rescue | None]:
        task, guarded = entry.task, entry.task.host and entry.decision != scheduler.UNGUARDED
        rescue = await asyncio.to_thread(scope.for_entry, self.run, entry) if guarded else None
        folder = f"{self.run.folders.get(task.host)}/{entry.position + 1}-{secrets.token_hex(4)}"
        entry = replace(
            entry.afresh(),
            progress=Progress.RUNNING,
            tries=entry.tries + 1,
            busy_until=time.time() + task.seconds + self.env.config.limits.rollback_seconds + CLOCK_SLACK_SECONDS,
            folder=folder if task.kind is Kind.COMMAND else "",
            timer=f"{folder}-timer" if rescue else "",
        )
        await self.write(lambda tx, run: journal.record(tx, run, entry))
        return entry, folder, rescue

    async def _attempt(self, entry: Entry, folder: str, rescue: Rescue | None) -> None:
        action, showing = self._action(entry), asyncio.create_task(self._show())
        try:
            if rescue and (unarmed := await timer.arm(action, entry, folder, rescue)):
                self._note(unarmed)
            else:
                await self._conclude(await action.start(entry))
        finally:
            showing.cancel()

    async def _take_up(self, entry: Entry) -> None:
        """Apply what a person chose for an entry that the run had stopped at, once the host has been asked."""
        if entry.in_doubt:
            await self._look_into(entry)
            if (entry := self.run.entries[entry.position]).progress is Progress.RUNNING:
                await self._show()
                await self._conclude(await self._action(entry).follow(replace(entry, decision="")))
        if (entry := self.run.entries[entry.position]).decision:
            self._note(scheduler.decided(entry))

    async def _look_into(self, entry: Entry, *, stop: bool = False) -> None:
        if entry.progress in (Progress.RUNNING, Progress.UNKNOWN):
            try:
                entry = await self._action(entry).observe(entry, stop=stop)
            except StoreTrouble:
                raise
            except Problem as problem:
                entry = self._action(entry).troubled(entry, problem, Progress.UNKNOWN)
        await self._conclude(entry, patient=False)

    async def _conclude(self, entry: Entry, *, patient: bool = True) -> None:
        """Note the outcome, and then the verdict of the entry's timer."""
        self._note(entry)
        if entry.timer and entry.progress is not Progress.RUNNING:
            await self.write()
            self._note(*await timer.settle(self._action(entry), entry, patient=patient))

    async def _note_differences(self) -> None:
        """The model's account of an open step is taken in a transaction, which can't read the copies."""
        for entry in self.run.steps:
            if entry.task.kind is Kind.OPEN and entry.tries and not entry.difference:
                self._note(await self._action(entry).with_difference(entry))

    def _note(self, *entries: Entry) -> None:
        self._outcomes += entries
        self.run = self.run.having(*entries)

    def _action(self, entry: Entry) -> Action:
        return ACTIONS[entry.task.kind](self.env, self.run)

    async def _show(self) -> None:
        await asyncio.sleep(self._shown_at + CHECKLIST_SECONDS - time.monotonic())
        self._shown_at = time.monotonic()
        with contextlib.suppress(StoreTrouble):  # the next journal entry will meet it too
            await self.env.database.do(transitions.show, self.run)

    def _ask(self, tx: Tx, run: Run, entry: Entry) -> None:
        run, texts, task = transitions.pause(tx, run, RunState.ASKING), run.texts, entry.task
        transitions.show(tx, run)
        if run.purpose is Purpose.RUN:
            head = texts("runs.review", slug=run.slug, number=task.number, total=len(run.steps))
            body, names = str(step_text(task, texts)), ["step", "skip", "rest", "stop"]
        else:
            parent = replace(journal.get(tx, run.parent), language=run.language)
            head = texts("runs.confirm_undo", slug=run.slug)
            body = f"{report.block(parent.entries[task.source], parent, brief=True)}\n{fence(task.command, 'sh')}"
            names = ["undo" if run.purpose is Purpose.UNDO else "step", "skip", "stop"]
        text, file = report.fitted(head, self.env.masker.mask(body), f"{run.slug}-{task.number}.md")
        transitions.ask(tx, run, text, names, file)


def _delegate(tx: Tx, run: Run, entry: Entry) -> None:
    run = journal.record(tx, run, replace(entry.afresh(), progress=Progress.RUNNING, tries=entry.tries + 1))
    transitions.show(tx, run)
    journal.update(tx, run, state=RunState.DELEGATED, lease_until=time.time() + entry.task.seconds)
    jobs.post(tx, run.address, jobs.INBOX, OpenStepDue(run.id, run.slug, entry.task.number, run.spec.text, run.person))
