"""What all kinds of action share."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from bot.domain.problem import Phrase, Problem
from bot.i18n.texts import ENGLISH
from bot.plans import values
from bot.plans.format.plan import Command, Step
from bot.plans.unrolling import texts_of
from bot.policy.commands.strict import strict
from bot.policy.secrets import shell_with_secrets
from bot.runs.detached import Sighting
from bot.runs.environment import Environment
from bot.runs.run import Entry, Progress, Run, snapshot_scope
from bot.runs.spec import Changes, Kind, Task

OUTPUT_CHARACTERS = 1500
DIFFERENCE_CHARACTERS = 50_000
LONGEST_SAVED = 16_000  # bytes
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class Action:
    """Each method gives the entry back with what it found out. Only the executor writes the journal."""

    def __init__(self, environment: Environment, run: Run, tell: Callable[[Entry], None] = lambda entry: None) -> None:
        """`tell` takes news of a task that is still running."""
        self.env, self.run, self.tell = environment, run, tell

    async def prepared(self, entry: Entry) -> Entry:
        """With what must be on record before it starts."""
        return entry

    async def start(self, entry: Entry) -> Entry:
        """Carry it out, to its end. Its intent is on record."""
        raise NotImplementedError

    async def observe(self, entry: Entry, *, stop: bool = False) -> Entry:
        """What became of it while nobody watched. Nothing is started; with `stop`, what is at work is ended."""
        return replace(entry, progress=Progress.UNKNOWN)

    async def follow(self, entry: Entry) -> Entry:
        """Wait for the end of one that was observed running."""
        return entry

    @staticmethod
    def undo(entry: Entry) -> list[Task]:
        """The tasks that take it back. One with no command stands for what can't be."""
        task = entry.task
        command = Command(task.undo_command) if task.undo_command else None
        strictly = task.step.undo_strict if task.step.undo else task.step.strict
        step = Step(task.step.text, task.host, command, strict=strictly, no_undo=task.step.no_undo)
        # `mkdir` fails because the folder is there, and its undo would delete what the plan never made.
        doubtful = entry.progress is not Progress.DONE and task.undo_changes is not Changes.RELOAD
        undo = replace(task, kind=Kind.COMMAND, step=step, changes=task.undo_changes, undo_changes=Changes.ANYTHING)
        return [replace(undo, confirm=doubtful, source=entry.position)]

    def script(self, task: Task) -> tuple[str, dict[str, str]]:
        """The command as the shell gets it, and the variables that hold its secrets."""
        command, variables = self.with_values(task, task.command)
        return strict(command) if task.step.strict else command, variables

    def with_values(self, task: Task, command: str) -> tuple[str, dict[str, str]]:
        command, variables = values.in_command(command, task.values)
        command, secrets = shell_with_secrets(command, self.env.config.secrets)
        return command, variables | secrets

    def require_outputs(self, task: Task) -> None:
        """The step that was to save one may have been skipped, or have failed, or have printed what can't be used."""
        for key in values.used(*texts_of(task.step)) if task.outputs and task.kind is not Kind.RESTORE else ():
            if key not in task.values:
                raise Problem("rollouts.no_output", name=key.removeprefix("output:"))
        for command in (task.command, task.step.undo, task.step.unless) if task.outputs else ():
            values.require_words(command, task.values)

    def with_saved(self, entry: Entry, output: bytes) -> Entry:
        """It may be a new password, so it is kept but never shown."""
        with suppress(UnicodeDecodeError):
            if len(output) <= LONGEST_SAVED and b"\0" not in output:
                return replace(entry, saved=output.decode().strip(), output="")
        why = Phrase("rollouts.unfit_output", name=entry.task.step.save, limit=LONGEST_SAVED // 1000)
        return self.troubled(replace(entry, output=""), why)

    def scope(self, entry: Entry) -> str:
        return snapshot_scope(self.run.id, entry.position)

    async def with_difference(self, entry: Entry) -> Entry:
        saved = {key: value for key, value in entry.task.values.items() if key.startswith("output:")}
        difference = await self.env.snapshots.diff(
            self.scope(entry), lambda text: self.env.masker.mask(values.hidden(text, saved))
        )
        if saved:  # a line that goes may hold what an earlier run saved
            difference = re.sub(r"(?m)^-(?!-- ).*", "-…", difference)
        cut = difference[:DIFFERENCE_CHARACTERS] + "\n…"
        return replace(entry, difference=difference if len(difference) <= DIFFERENCE_CHARACTERS else cut)

    def troubled(self, entry: Entry, why: Problem | Phrase, progress: Progress = Progress.FAILED) -> Entry:
        note, cause = map(self.env.masker.mask, (self.run.texts.tell(why), ENGLISH.tell_plain(why)))
        return replace(entry, progress=progress, note=note, cause=cause)

    def sighted(self, entry: Entry, seen: Sighting) -> Entry:
        tries = entry.tries - (seen.progress is Progress.WAITING)
        found = replace(entry, progress=seen.progress, exit_code=seen.exit_code, output=self.tail(seen.output))
        return replace(found, tries=tries, note="", cause="")

    def tail(self, output: str) -> str:
        """Masked before it is cut, or half a secret would show."""
        plain = _ESCAPES.sub("", output).replace("\r\n", "\n").replace("\r", "\n")
        return self.env.masker.mask(plain).rstrip()[-OUTPUT_CHARACTERS:]
