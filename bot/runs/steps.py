"""Carrying out one entry of a run, and finding out afterwards what became of one."""

import asyncio
import re
import time
from dataclasses import dataclass, replace

from bot.config.schema import Config
from bot.domain.problem import Phrase, Problem
from bot.hosts.files.snapshots import Snapshots
from bot.hosts.inventory.inventory import Inventory
from bot.i18n.texts import ENGLISH, Texts
from bot.plans.format.plan import Edit, Plan, Step, Write
from bot.plans.hosts import as_configured
from bot.policy.secrets import Masker, shell_with_secrets
from bot.runs import compile, detached, edits, report
from bot.runs.detached import Sighting
from bot.runs.rollback import timer
from bot.runs.rollback.timer import Verdict
from bot.store.database import StoreTrouble
from bot.store.runs import Entry, Progress, Purpose, Run, Task

OUTPUT_CHARACTERS = 1500
DIFFERENCE_CHARACTERS = 50_000
SETTLE_SECONDS = 1  # a reload returns before the service has acted on it
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


@dataclass(frozen=True)
class Steps:
    config: Config
    inventory: Inventory
    masker: Masker
    snapshots: Snapshots

    def named(self, plan: Plan) -> Plan:
        return as_configured(plan, self.inventory)

    async def command(self, entry: Entry, texts: Texts) -> Entry:
        command, env = shell_with_secrets(entry.command, self.config.secrets)
        try:
            seen = await detached.start(self.inventory.get(entry.host), entry.folder, command, env, entry.seconds)
        except Problem as problem:
            entry = await self.follow(entry, texts)
            return self.troubled(entry, problem, texts) if entry.progress is Progress.WAITING else entry
        if seen.progress is Progress.WAITING:
            return self.troubled(self._sighted(entry, seen), Phrase("runs.did_not_start"), texts)
        return await self.follow(entry, texts) if seen.progress is Progress.RUNNING else self._sighted(entry, seen)

    async def follow(self, entry: Entry, texts: Texts) -> Entry:
        """Wait for a command to end, across dropped connections."""
        limits, heard, pause = self.config.limits, time.monotonic(), 0.25
        while True:
            try:
                seen = await detached.look(self.inventory.get(entry.host), entry.folder, detached.WATCH_SECONDS)
            except Problem as problem:
                if time.monotonic() - heard > 2 * limits.rollback_seconds + limits.connect_seconds:
                    return self.troubled(entry, problem, texts, Progress.UNKNOWN)
                if problem.phrase.key == "runs.host_silent":
                    await self.inventory.get(entry.host).close()
                await asyncio.sleep(pause := min(2 * pause, 15))
                continue
            if seen.progress is not Progress.RUNNING:
                return self._sighted(entry, seen)
            heard, pause = time.monotonic(), 0.25

    async def file(self, run: Run, entry: Entry, plan: Plan) -> Entry:
        texts, action = report.texts_of(run), plan.steps[entry.number - 1].action
        assert isinstance(action, Write | Edit)
        try:
            old = await edits.read(self.inventory.get(entry.host), action.path, self.config.limits)
            new = edits.apply(plan, entry.number, old, self.masker, self.config.secrets)
        except Problem as problem:
            return self.troubled(replace(entry, tries=entry.tries - 1), problem, texts)
        try:
            await self.snapshots.change(compile.scope(run.id, entry.number), entry.host, action.path, new)
        except StoreTrouble:
            raise
        except Problem as problem:
            entry = await self.examine(run, entry)
            return self.troubled(entry, problem, texts) if entry.progress is Progress.WAITING else entry
        return await self.with_difference(run, replace(entry, progress=Progress.DONE))

    async def restore(self, run: Run, entry: Entry, step: Step) -> Entry:
        scope = compile.scope(run.parent, entry.number)
        result = await self.snapshots.restore(scope, redo=run.purpose is Purpose.REDO)
        progress = Progress.FAILED if result.not_revertible else Progress.KEPT if result.kept else Progress.DONE
        texts = report.texts_of(run)
        if not (note := report.restored(result, texts)):
            progress, note = Progress.KEPT, texts("runs.no_snapshot")
        if step.action is None and not step.undo:
            note += "\n" + texts("runs.commands_stay")
        return replace(entry, progress=progress, note=note)

    async def check(self, entry: Entry, texts: Texts) -> Entry:
        try:
            command, env = shell_with_secrets(entry.command, self.config.secrets)
            outcome = await self.inventory.get(entry.host).run(command, seconds=entry.seconds, env=env)
        except Problem as problem:
            return self.troubled(entry, problem, texts)
        progress = Progress.DONE if outcome.ok else Progress.FAILED if outcome.exit_code else Progress.TIMED_OUT
        return self._sighted(entry, Sighting(progress, outcome.exit_code, outcome.text))

    async def examine(self, run: Run, entry: Entry, *, stop: bool = False) -> Entry:
        """What became of an entry whose end nobody saw. Nothing is started."""
        try:
            if entry.task is Task.COMMAND:
                find_out = detached.stop if stop else detached.look
                return self._sighted(entry, await find_out(self.inventory.get(entry.host), entry.folder))
            if entry.task is Task.FILE:
                landed = await self.snapshots.landed(compile.scope(run.id, entry.number))
                if landed:
                    return await self.with_difference(run, replace(entry, progress=Progress.DONE, note=""))
                return self._sighted(entry, Sighting(Progress.UNKNOWN if landed is None else Progress.WAITING))
        except StoreTrouble:
            raise
        except Problem as problem:
            return self.troubled(entry, problem, report.texts_of(run), Progress.UNKNOWN)
        if entry.task is Task.OPEN:
            return await self.with_difference(run, replace(entry, progress=Progress.STOPPED))
        # Restoring goes by what each file holds, so it can be taken up again; a check may have been cut anywhere.
        return replace(entry, progress=Progress.UNKNOWN)

    async def verdict(self, entry: Entry, *, patient: bool) -> Verdict | None:
        """Cancel the entry's timer after a new login. None if there was no way in.

        Tries are few, since a host may ban an address for failed logins.
        """
        period, began = self.config.limits.rollback_seconds, time.monotonic()
        settle = min(SETTLE_SECONDS, period / 4) if entry.task is Task.COMMAND else 0
        later = (period / 4 + settle, period * 3 / 4, period + 2, period * 1.5 + 4, period * 2 + 10, period * 3 + 20)
        for moment in (settle, *later) if patient else (settle,):
            await asyncio.sleep(began + moment - time.monotonic())
            try:
                await self.inventory.fresh_login(entry.host)
            except Problem:
                continue
            for _ in range(2):  # the old connection may be the step's one casualty
                try:
                    return await timer.disarm(self.inventory.get(entry.host), entry.timer)
                except Problem:
                    await self.inventory.get(entry.host).close()
        return None

    async def with_difference(self, run: Run, entry: Entry) -> Entry:
        difference = await self.snapshots.diff(compile.scope(run.id, entry.number), self.masker.mask)
        cut = difference[:DIFFERENCE_CHARACTERS] + "\n…"
        return replace(entry, difference=difference if len(difference) <= DIFFERENCE_CHARACTERS else cut)

    def troubled(
        self, entry: Entry, why: Problem | Phrase, texts: Texts, progress: Progress = Progress.FAILED
    ) -> Entry:
        mask = self.masker.mask
        return replace(entry, progress=progress, note=mask(texts.tell(why)), cause=mask(ENGLISH.tell_plain(why)))

    def tail(self, output: str) -> str:
        """Masked before it is cut, or half a secret would show."""
        return self.masker.mask(_ESCAPES.sub("", output).replace("\r\n", "\n").replace("\r", "\n")).rstrip()[
            -OUTPUT_CHARACTERS:
        ]

    def _sighted(self, entry: Entry, seen: Sighting) -> Entry:
        tries = entry.tries - (seen.progress is Progress.WAITING)
        found = replace(entry, progress=seen.progress, exit_code=seen.exit_code, output=self.tail(seen.output))
        return replace(found, tries=tries, note="", cause="")
