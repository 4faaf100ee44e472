"""Which class carries out which kind of task."""

from bot.runs.actions.action import Action
from bot.runs.actions.command import RunCheck, RunCommand
from bot.runs.actions.file import ChangeFile, RestoreFiles
from bot.runs.actions.open import OpenStep
from bot.runs.spec import Kind

ACTIONS: dict[Kind, type[Action]] = {
    Kind.COMMAND: RunCommand,
    Kind.FILE: ChangeFile,
    Kind.OPEN: OpenStep,
    Kind.CHECK: RunCheck,
    Kind.RESTORE: RestoreFiles,
}
