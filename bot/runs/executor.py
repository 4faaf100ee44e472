"""One stretch of a run: it starts what the scheduler allows and journals it, until the run ends or needs somebody."""

import asyncio
import contextlib
import secrets
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from bot.bus import jobs
from bot.bus.jobs import Job, LostClaim
from bot.domain.problem import Problem
from bot.domain.waiting import cancel, side_by_side, wait_until_set
from bot.i18n.texts import ENGLISH
from bot.runs import asking, drift, journal, scheduler, transitions
from bot.runs.actions.action import Action
from bot.runs.actions.kinds import ACTIONS
from bot.runs.actions.reading import spared
from bot.runs.environment import Environment
from bot.runs.rollback import scope, timer
from bot.runs.run import Entry, Progress, Run
from bot.runs.scheduler import Ask, Delegate, End, Pause, Start
from bot.runs.spec import Kind
from bot.runs.work import OpenStepDue
from bot.store.database import StoreTrouble
from bot.store.schema import Tx
from bot.store.tables import RunState

CLOCK_SLACK_SECONDS = 3600
CLOCK_SECONDS = 20  # between edits that only show that time passes
CHECKLIST_SECONDS = 1  # quick steps share one edit of the message


class Executor:
    def __init__(self, env: Environment, job: Job, run: Run) -> None:
        self.env, self.job, self._stored = env, job, run
        # Both go into the next transaction, which hosts that are side by side share.
        self._outcomes: list[Entry] = []
        self._intents: list[Entry] = []
        self._writing, self._progressed = asyncio.Lock(), asyncio.Event()
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # a host does one task at a time
        self._blocked: set[str] = set()
        self._news: dict[int, Entry] = {}  # of running tasks; it is shown, and not stored

    @property
    def run(self) -> Run:
        return self._stored.having(*self._outcomes) if self._outcomes else self._stored

    async def write(self, change: Callable[[Tx, Run], Run] = lambda tx, run: run) -> None:
        """One journal transaction. It fails if another worker has the job; after a stop, only outcomes are kept."""
        async with self._writing:
            await self._write(change)

    async def _write(self, change: Callable[[Tx, Run], Run]) -> None:
        def held(tx: Tx) -> Run | None:
            newly_stopped = jobs.hold(tx, self.job) and not self.job.stopped
            run = journal.record(tx, self._stored, *outcomes)
            return None if newly_stopped else change(tx, journal.record(tx, run, *intents))

        outcomes, intents = list(self._outcomes), list(self._intents)
        if (run := await self.env.database.do(held)) is None:
            raise LostClaim  # the worker calls again, with `stopped` set
        del self._outcomes[: len(outcomes)], self._intents[: len(intents)]
        self._stored = run

    async def _flush(self, entry: Entry) -> None:
        """Return once the entry is on record, be it through another host's transaction."""
        async with self._writing:
            if any(each is entry for each in (*self._intents, *self._outcomes)):
                await self._write(lambda tx, run: run)

    async def leave(self, change: Callable[[Tx, Run], Any]) -> None:
        """The job's last transaction."""

        def last(tx: Tx, run: Run) -> Run:
            jobs.finish(tx, self.job)
            change(tx, run)
            return run

        await self.write(last)

    async def go(self) -> None:
        await self._note_differences()
        showing = asyncio.create_task(self._keep_showing())
        try:
            await self._on_each(self._take_up, scheduler.front(self.run))
            next_up = await self._work()
        finally:
            self._intents.clear()
            await cancel(showing)
        match next_up:
            case Pause(wave):
                await self.leave(lambda tx, run: asking.after_the_canary(tx, run, wave))
            case Ask():
                await self.leave(lambda tx, run: asking.before_a_step(tx, run, self.env.masker))
            case Delegate(entry):
                await self.leave(lambda tx, run: _delegate(tx, run, entry))
            case End(state):
                if state is RunState.DONE:
                    await drift.note_what_is_left(self.env, self.run)
                await self.leave(lambda tx, run: transitions.end(tx, run, state))

    async def halt(self, state: RunState, problem: Problem | None = None) -> None:
        """Find out where the run stands, say so and wait for a person."""
        in_doubt = [each for each in self.run.entries if each.in_doubt]
        await self._on_each(partial(self._look_into, stop=state is RunState.STOPPED), in_doubt)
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

    async def _on_each(self, work: Callable[[Entry], Awaitable[object]], entries: list[Entry]) -> None:
        await side_by_side(work, entries, self.env.config.limits.parallel_hosts)

    async def _work(self) -> Ask | Delegate | Pause | End:
        while True:
            next_up = scheduler.schedule(self.run)
            if isinstance(next_up, Start):
                self._blocked.clear()
                await self._on_each(partial(self._take_host_further, alone=not next_up.entries[1:]), next_up.entries)
            elif isinstance(next_up, Pause) and next_up.seconds:
                await self._pause(next_up)
            else:
                return next_up

    async def _take_host_further(self, first: Entry, *, alone: bool) -> None:
        """One host's part of a wave. An outcome is stored with the next intent, or at once if that is not near."""
        entry: Entry | None = first
        while entry:
            async with self._turns[entry.task.host]:
                if entry.task.host in self._blocked:
                    return
                ended = await self._attempt(entry)
                if scheduler.blocks_its_host(ended):
                    self._blocked.add(ended.task.host)
            entry = scheduler.following(self._stored, ended)
            if not alone and (entry is None or self._turns[entry.task.host].locked()):
                await self._flush(ended)

    async def _pause(self, pause: Pause) -> None:
        """Its end is stored, so that going on after a crash waits only for the rest."""
        await self.write(partial(journal.update, pause_ends=self.run.pause_ends or time.time() + pause.seconds))
        self._progressed.set()
        await asyncio.sleep(self.run.pause_ends - time.time())
        await self.write(partial(journal.update, pause_ends=0, released=pause.wave))

    async def _attempt(self, entry: Entry) -> Entry:
        guarded = entry.decision != scheduler.UNGUARDED and scope.may_be_needed(self._stored, entry)
        rescue = await asyncio.to_thread(scope.for_entry, self.run, entry) if guarded else None
        task, entry = entry.task, (self.run.with_outputs(entry) if entry.task.outputs else entry).afresh()
        folder = f"{self._stored.folders.get(task.host)}/{entry.position + 1}-{secrets.token_hex(4)}"
        try:
            if "" in task.hosts and task.kind not in (Kind.RESTORE, Kind.WAIT):  # a snapshot names its own machine
                self.env.inventory.machine.require()
            entry = await self._action(entry).prepared(entry)
        except Problem as problem:
            return await self._conclude(self._action(entry).troubled(entry, problem))
        entry = replace(
            entry,
            progress=Progress.RUNNING,
            tries=entry.tries + 1,
            began_at=time.time(),
            busy_until=time.time() + task.seconds + self.env.config.limits.rollback_seconds + CLOCK_SLACK_SECONDS,
            folder=folder if task.kind in (Kind.COMMAND, Kind.REBOOT) else "",
            timer=f"{folder}-timer" if rescue else "",
        )
        self._intents.append(entry)
        await self._flush(entry)
        self._progressed.set()
        action = self._action(entry)
        if ended := await spared(action, entry) or (rescue and await timer.arm(action, entry, folder, rescue)):
            self._note(ended)
            return ended
        return await self._conclude(await action.start(entry))

    async def _take_up(self, entry: Entry) -> None:
        """Apply what a person chose for an entry that the run had stopped at, once the host has been asked."""
        if entry.in_doubt and (entry := await self._look_into(entry)).progress is Progress.RUNNING:
            self._progressed.set()
            entry = await self._conclude(await self._action(entry).follow(replace(entry, decision="")))
        if entry.decision:
            self._note(scheduler.decided(entry))

    async def _look_into(self, entry: Entry, *, stop: bool = False) -> Entry:
        if entry.progress in (Progress.RUNNING, Progress.UNKNOWN):
            try:
                entry = await self._action(entry).observe(entry, stop=stop)
            except StoreTrouble:
                raise
            except Problem as problem:
                entry = self._action(entry).troubled(entry, problem, Progress.UNKNOWN)
        return await self._conclude(entry, patient=False)

    async def _conclude(self, entry: Entry, *, patient: bool = True) -> Entry:
        """Note the outcome, and then the verdict of the entry's timer."""
        self._note(entry)
        if entry.timer and entry.progress is not Progress.RUNNING:
            await self.write()
            self._note(*(changed := await timer.settle(self._action(entry), entry, patient=patient)))
            entry = next(each for each in reversed(changed) if each.position == entry.position)
        return entry

    async def _note_differences(self) -> None:
        """The model's account of an open step is taken in a transaction, which can't read the copies."""
        for entry in self.run.steps:
            if entry.task.kind is Kind.OPEN and entry.tries and not entry.difference:
                self._note(await self._action(entry).with_difference(entry))

    def _note(self, *entries: Entry) -> None:
        self._outcomes += entries

    def _action(self, entry: Entry) -> Action:
        return ACTIONS[entry.task.kind](self.env, self._stored, self._hear)

    def _hear(self, entry: Entry) -> None:
        self._news[entry.position] = entry
        self._progressed.set()

    async def _keep_showing(self) -> None:
        await self._progressed.wait()
        while True:
            self._progressed.clear()
            run = self.run
            news = [each for at, each in self._news.items() if run.entries[at].progress is Progress.RUNNING]
            with contextlib.suppress(StoreTrouble):  # the next journal entry will meet it too
                await self.env.database.do(transitions.show, run.having(*news))
            await asyncio.sleep(CHECKLIST_SECONDS)
            await wait_until_set(self._progressed, CLOCK_SECONDS)


def _delegate(tx: Tx, run: Run, entry: Entry) -> None:
    run = journal.record(tx, run, replace(entry.afresh(), progress=Progress.RUNNING, tries=entry.tries + 1))
    transitions.show(tx, run)
    journal.update(tx, run, state=RunState.DELEGATED, lease_until=time.time() + entry.task.seconds)
    jobs.post(tx, run.address, jobs.INBOX, OpenStepDue(run.id, run.slug, entry.task.number, run.spec.text, run.person))
