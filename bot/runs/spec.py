"""A spec: everything that a run will do, frozen. It is what the card shows and what an approval names."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from bot.plans.format.plan import Copy, Dependency, Edit, Step, Write
from bot.plans.listing import digest_of
from bot.plans.stages import Stage
from bot.policy.risks import Risk


class Kind(StrEnum):
    COMMAND = "command"
    FILE = "file"
    COPY = "copy"
    REBOOT = "reboot"
    WAIT = "wait"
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
    stage: int = 0  # in a rollout, the number of its stage's first step
    for_host: str | None = None  # with `via`, the host on whose behalf it runs
    reloads: bool = False
    risks: tuple[Risk, ...] = ()
    values: dict[str, str] = field(default_factory=dict)  # for its placeholders
    outputs: dict[str, int] = field(default_factory=dict)  # the positions of the tasks that save those it uses

    @property
    def host(self) -> str:
        """Where it runs."""
        return self.step.host

    @property
    def subject(self) -> str:
        """The host whose work it is. Each host's tasks go in order."""
        return self.host if self.for_host is None else self.for_host

    @property
    def hosts(self) -> set[str]:
        """All that it involves."""
        action = self.step.action
        return {self.host, self.subject, *([action.source_host] if isinstance(action, Copy) else [])}

    @property
    def command(self) -> str:
        return self.step.command

    @property
    def written(self) -> str:
        action = self.step.action if self.kind is Kind.FILE else None
        return action.content if isinstance(action, Write) else action.new if isinstance(action, Edit) else ""

    @property
    def path(self) -> str:
        return self.step.path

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
    digest: str  # of the text and of `covered`
    tasks: tuple[Task, ...]
    title: str = ""
    context: str = ""
    dependencies: tuple[Dependency, ...] = ()
    steers_the_bot: bool = False
    outline: tuple[Task, ...] = ()  # each step and check once, with its hosts as the plan names them
    stages: tuple[Stage, ...] = ()
    pauses: dict[int, int] = field(default_factory=dict)  # seconds before a wave; 0 asks a person
    parameters: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)  # each one's hosts
    addresses: dict[str, str] = field(default_factory=dict)
    variables: dict[str, dict[str, str]] = field(default_factory=dict)  # by name and host

    @cached_property
    def text_digest(self) -> str:
        return digest_of(self.text)

    @property
    def digests(self) -> tuple[str, ...]:
        """Those that name it, its own first. The first release approved the text alone, and had no groups."""
        return (self.digest,) if self.groups or self.variables else (self.digest, self.text_digest)

    @property
    def covered(self) -> dict[str, str]:
        """What an approval covers that is not in the text."""
        variables = {f"{host}.{name}": value for name, each in self.variables.items() for host, value in each.items()}
        return self.groups | self.addresses | variables

    @cached_property
    def steps(self) -> list[Task]:
        return [task for task in self.tasks if task.kind is not Kind.CHECK]

    @property
    def checks(self) -> list[Task]:
        return [task for task in self.tasks if task.kind is Kind.CHECK]

    @cached_property
    def hosts(self) -> set[str]:
        return {host for task in self.tasks for host in task.hosts}

    @cached_property
    def is_rollout(self) -> bool:
        return any(stage.is_rollout for stage in self.stages)

    def positions_on(self, host: str) -> list[int]:
        """Of the steps that run there."""
        return self._positions.get(host, [])

    def steps_on(self, host: str) -> list[Task]:
        return [self.tasks[position] for position in self.positions_on(host)]

    def stage_of(self, task: Task) -> Stage:
        return next(stage for stage in self.stages if stage.steps[0] == task.stage)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for position, task in enumerate(self.tasks):
            if task.kind is not Kind.CHECK:
                found.setdefault(task.host, []).append(position)
        return found
