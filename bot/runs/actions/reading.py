"""Commands that only read: a `wait`, a check, and the `unless` before a step."""

import asyncio
import time
from dataclasses import replace

from bot.domain.problem import Phrase, Problem
from bot.hosts.commands import Outcome
from bot.policy.commands.classify import classify
from bot.runs.actions.action import LONGEST_SAVED, Action
from bot.runs.detached import Sighting
from bot.runs.run import Entry, Progress
from bot.runs.spec import Task

LONGEST_PAUSE_SECONDS = 5


class Wait(Action):
    async def start(self, entry: Entry) -> Entry:
        """A host that doesn't answer may be what it waits for, so that too is tried again."""
        task, entry = entry.task, replace(entry, tries=entry.tries - 1)
        deadline, pause = time.monotonic() + (task.step.wait or 0), 0.1
        while True:
            try:
                outcome = await self.read(task, task.command, max(1, min(task.seconds, deadline - time.monotonic())))
            except Problem as problem:
                if problem.phrase.key.startswith("sandbox."):
                    return self.troubled(entry, problem)
                last = self.troubled(entry, problem, Progress.TIMED_OUT)
            else:
                last = self._ended(entry, outcome)
            if last.progress is not Progress.TIMED_OUT or (left := deadline - time.monotonic()) <= 0:
                return last
            self.tell(replace(last, progress=Progress.RUNNING, exit_code=None))
            await asyncio.sleep(min(pause := min(2 * pause, LONGEST_PAUSE_SECONDS), left))

    async def observe(self, entry: Entry, *, stop: bool = False) -> Entry:
        return self.sighted(entry, Sighting(Progress.WAITING))

    @staticmethod
    def undo(entry: Entry) -> list[Task]:
        return []

    async def read(self, task: Task, command: str, seconds: float) -> Outcome:
        line, variables = self.with_values(task, command)
        if variables and "sudo" in line:
            raise Problem("sandbox.value_with_sudo")  # the sandbox starts behind sudo, which drops them
        shell, keep = self.env.shell, LONGEST_SAVED + 1
        return await shell.run(task.host, line, seconds=seconds, keep=keep, env=variables, strictly=task.step.strict)

    def was_refused(self, task: Task, command: str, outcome: Outcome) -> bool:
        """Whether it seems to have failed on the sandbox, and so says nothing about the host."""
        line = self.with_values(task, command)[0]
        return not classify(line, self.env.rules).read_only and bool(self.env.shell.hint(line, outcome))

    def _ended(self, entry: Entry, outcome: Outcome) -> Entry:
        progress = Progress.DONE if outcome.ok else Progress.TIMED_OUT
        entry = self.sighted(entry, Sighting(progress, outcome.exit_code, outcome.text))
        if outcome.ok:
            return self.with_saved(entry, outcome.stdout) if entry.task.step.save else entry
        refused = self.was_refused(entry.task, entry.task.command, outcome)
        return self.troubled(entry, Phrase("rollouts.only_reads"), progress) if refused else entry


class RunCheck(Action):
    async def start(self, entry: Entry) -> Entry:
        if entry.task.step.wait:
            return replace(await Wait(self.env, self.run).start(entry), tries=entry.tries)
        try:
            host, (command, variables) = self.env.inventory.get(entry.task.host), self.script(entry.task)
            outcome = await host.run(command, seconds=entry.task.seconds, env=variables)
        except Problem as problem:
            return self.troubled(entry, problem)
        progress = Progress.DONE if outcome.ok else Progress.FAILED if outcome.exit_code else Progress.TIMED_OUT
        return self.sighted(entry, Sighting(progress, outcome.exit_code, outcome.text))


async def spared(action: Action, entry: Entry) -> Entry | None:
    """The entry as it ends if its step is not to run: `unless` has passed, or could not be asked."""
    task, untouched = entry.task, replace(entry, tries=entry.tries - 1, timer="", folder="")
    try:
        action.require_outputs(task)
        if not task.step.unless or untouched.tries:  # a try that broke off half-way may have satisfied it
            return None
        test, reader = replace(task, step=replace(task.step, strict=True)), Wait(action.env, action.run)
        outcome = await reader.read(test, task.step.unless, action.env.config.limits.command_seconds)
    except Problem as problem:
        return action.troubled(untouched, problem)
    if outcome.exit_code is None:
        return action.troubled(untouched, Phrase("rollouts.unless_silent"))
    if outcome.ok:
        return replace(untouched, progress=Progress.UNCHANGED)
    if reader.was_refused(task, task.step.unless, outcome):
        return action.troubled(replace(untouched, output=action.tail(outcome.text)), Phrase("rollouts.unless_refused"))
    return None
