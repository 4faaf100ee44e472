"""Which class carries out which kind of task."""

from bot.runs.actions.action import Action
from bot.runs.actions.command import RunCommand
from bot.runs.actions.copy import CopyFile
from bot.runs.actions.file import ChangeFile, RestoreFiles
from bot.runs.actions.open import OpenStep
from bot.runs.actions.reading import RunCheck, Wait
from bot.runs.actions.reboot import RebootHost
from bot.runs.spec import Kind

ACTIONS: dict[Kind, type[Action]] = {
    Kind.COMMAND: RunCommand,
    Kind.FILE: ChangeFile,
    Kind.COPY: CopyFile,
    Kind.REBOOT: RebootHost,
    Kind.WAIT: Wait,
    Kind.OPEN: OpenStep,
    Kind.CHECK: RunCheck,
    Kind.RESTORE: RestoreFiles,
}
