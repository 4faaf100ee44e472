"""A spec: everything that a run will do, frozen. It is what the card shows and what an approval names."""

from dataclasses import dataclass
from enum import StrEnum

from bot.plans.format.plan import Dependency, Edit, Step, Write
from bot.plans.listing import digest_of


class Kind(StrEnum):
    COMMAND = "command"
    FILE = "file"
    OPEN = "open"
    CHECK = "check"
    RESTORE = "restore"


class Changes(StrEnum):
    """The most that a task is known to change."""

    NOTHING = "nothing"
    FILES = "files"
    RELOAD = "reload"  # only what a service has read from its files
    ANYTHING = "anything"


@dataclass(frozen=True)
class Task:
    """One step or check on one host."""

    kind: Kind
    number: int  # of the step or check in the plan
    step: Step
    seconds: int
    wave: int = 0  # waves follow each other; within one, hosts go side by side
    changes: Changes = Changes.ANYTHING
    undo_changes: Changes = Changes.ANYTHING  # the same for the step's undo command
    confirm: bool = False  # a person is asked first
    source: int = 0  # in an undo or redo, the position of the task that this one is about

    @property
    def host(self) -> str:
        return self.step.host

    @property
    def command(self) -> str:
        return self.step.command

    @property
    def written(self) -> str:
        action = self.step.action if self.kind is Kind.FILE else None
        return action.content if isinstance(action, Write) else action.new if isinstance(action, Edit) else ""

    @property
    def path(self) -> str:
        return self.step.action.path if isinstance(self.step.action, Write | Edit) else ""

    @property
    def undo_command(self) -> str:
        return self.step.undo or (self.command if self.step.reload else "")

    @property
    def may_write(self) -> bool:
        return not self.is_manual and self.changes is not Changes.NOTHING

    @property
    def is_manual(self) -> bool:
        """It has no command, so it is up to a person."""
        return self.kind in (Kind.COMMAND, Kind.CHECK) and not self.command


@dataclass(frozen=True)
class Spec:
    slug: str
    text: str
    digest: str  # of the text, and of whatever else went into the tasks
    tasks: tuple[Task, ...]
    title: str = ""
    context: str = ""
    dependencies: tuple[Dependency, ...] = ()
    steers_the_bot: bool = False

    @property
    def text_digest(self) -> str:
        return digest_of(self.text)

    @property
    def steps(self) -> list[Task]:
        return [task for task in self.tasks if task.kind is not Kind.CHECK]

    @property
    def checks(self) -> list[Task]:
        return [task for task in self.tasks if task.kind is Kind.CHECK]

    @property
    def hosts(self) -> set[str]:
        return {task.host for task in self.tasks}
