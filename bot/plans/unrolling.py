"""Laying a plan out host by host, in the order in which it runs, with every name and value settled."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from bot.config.schema import Config
from bot.domain.problem import Phrase, Problem
from bot.hosts.inventory.inventory import Inventory
from bot.plans import values
from bot.plans.format.fences import seconds_of
from bot.plans.format.parameters import values_of
from bot.plans.format.plan import ASK_AFTER_FIRST, Command, Copy, Edit, Plan, Reboot, Step, Write
from bot.plans.stages import Stage, stages_of

MOST_TASKS = 20_000  # hosts × (steps + checks)
MOST_MEGABYTES = 50  # of their commands and content together


@dataclass(frozen=True)
class Placed:
    """A step or check for one host."""

    number: int
    is_check: bool
    step: Step  # its `host` is where it runs
    for_host: str
    wave: int
    stage: int  # the first step of its rollout, or 0
    values: dict[str, str]  # those that are not written into the step
    outputs: dict[str, int]  # for each that it uses, the position of the task that saves it


@dataclass
class Unrolled:
    stages: list[Stage]
    parameters: dict[str, str]
    tasks: list[Placed] = field(default_factory=list)
    pauses: dict[int, int] = field(default_factory=dict)  # seconds before a wave; 0 asks a person
    variables: dict[str, dict[str, str]] = field(default_factory=dict)  # those in use, by name and host


def unroll(plan: Plan, config: Config, inventory: Inventory) -> Unrolled:
    check_names(plan)
    _check_size(plan, inventory)
    parameters = {f"param:{name}": value for name, value in values_of(plan.parameters).items()}
    layout = _Layout(plan, config, inventory, Unrolled(stages_of(plan, inventory), parameters))
    for stage in layout.result.stages:
        layout.add_stage(stage)
    gates = {number for stage in layout.result.stages for number in stage.gates}
    for number, check in enumerate(plan.checks, 1):
        if number not in gates:
            layout.add_wave(inventory.members(check.host), [], [number], 0)
    return layout.result


def check_names(plan: Plan) -> None:
    """What can be told without a config or values."""
    known = {f"param:{each.name}" for each in plan.parameters}
    for place, step in _named_steps(plan):
        own = {f"output:{step.save}"} if step.save else set()
        if own & known:
            raise Problem("rollouts.saved_twice", place=place, name=step.save)
        for key in values.used(*texts_of(step), step.undo, step.host, step.via):
            is_known = key in known or (key in own and key not in values.used(*texts_of(step)))
            if not (is_known or key.startswith("host:")):
                raise Problem(f"rollouts.unknown_{key.partition(':')[0]}", place=place, name=key.partition(":")[2])
        if any(key.startswith("output:") for key in values.used(step.path)):
            raise Problem("rollouts.output_in_path", place=place)
        for command in (step.command, step.undo, step.unless):
            _check_quoting(command, place)
        known |= own


def texts_of(step: Step) -> list[str]:
    """All that is filled in before the step starts."""
    match step.action:
        case Write(path, content):
            return [step.unless, path, content]
        case Edit(path, old, new):
            return [step.unless, path, old, new]
        case Copy(path, source):
            return [step.unless, path, source]
    return [step.unless, step.command]


def filled(step: Step, known: dict[str, str]) -> Step:
    """With the values in its paths, and in its commands as far as they can be spelt out."""
    action = step.action
    if step.command:
        action = Command(values.spelt_out(step.command, known))
    elif isinstance(action, Write | Edit | Copy):
        action = replace(action, path=values.in_text(action.path, known))
    undo, unless = (values.spelt_out(command, known) for command in (step.undo, step.unless))
    return replace(step, action=action, undo=undo, unless=unless)


def _named_steps(plan: Plan) -> Iterator[tuple[Phrase, Step]]:
    yield from ((_place(number, False), step) for number, step in enumerate(plan.steps, 1))
    yield from ((_place(0, True), check.as_step) for check in plan.checks)


def _place(number: int, is_check: bool) -> Phrase:
    return Phrase("drafts.checks") if is_check else Phrase("drafts.step", number=number)


def _check_quoting(command: str, place: Phrase) -> None:
    try:
        values.with_any_values(command)
    except Problem:
        raise Problem("rollouts.in_arithmetic", place=place) from None


def _check_size(plan: Plan, inventory: Inventory) -> None:
    steps = [step for _, step in _named_steps(plan)]
    sizes = {host: len(inventory.members(host)) for host in {step.host for step in steps}}
    if (count := sum(sizes[step.host] for step in steps)) > MOST_TASKS:
        raise Problem("rollouts.too_many", count=count, limit=MOST_TASKS)
    characters = sum(sizes[step.host] * len(text) for step in steps for text in (step.text, step.undo, *texts_of(step)))
    if characters > MOST_MEGABYTES * 1e6:
        raise Problem("rollouts.too_large", limit=MOST_MEGABYTES)


@dataclass
class _Layout:
    plan: Plan
    config: Config
    inventory: Inventory
    result: Unrolled
    _wave: int = 0
    _savers: dict[str, dict[str, int]] = field(default_factory=dict)  # positions, by output and host

    def add_stage(self, stage: Stage) -> None:
        for count, hosts in enumerate(stage.waves):
            if count == 1 and stage.pause == ASK_AFTER_FIRST:
                self.result.pauses[self._wave] = 0
            elif count and stage.pause not in ("", ASK_AFTER_FIRST):
                self.result.pauses[self._wave] = seconds_of(stage.pause, 0)
            self.add_wave(hosts, list(stage.steps), list(stage.gates), stage.steps[0] if stage.is_rollout else 0)

    def add_wave(self, hosts: tuple[str, ...], steps: list[int], checks: list[int], stage: int) -> None:
        items = [(number, False, self.plan.steps[number - 1]) for number in steps]
        items += [(number, True, self.plan.checks[number - 1].as_step) for number in checks]
        for host in hosts:
            for number, is_check, step in items:
                self._add(Placed(number, is_check, step, host, self._wave, stage, {}, {}))
        self._wave += 1

    def _add(self, task: Placed) -> None:
        step, host, place = task.step, task.for_host, _place(task.number, task.is_check)
        if step.save:
            self._savers.setdefault(f"output:{step.save}", {})[host] = len(self.result.tasks)
        keys = values.used(*texts_of(step), step.undo)
        outputs = {key: self._saver(key, host, place) for key in keys if key.startswith("output:")}
        known = {key: self._value(key, host, place) for key in keys if key not in outputs}
        for key in values.used(step.path, step.action.source if isinstance(step.action, Copy) else ""):
            if key.startswith("param:") and ".." in known[key].split("/"):
                raise Problem("rollouts.leaves_path", place=place, name=key.removeprefix("param:"))
        for command in (step.command, step.undo, step.unless):
            values.require_words(command, known)
        for other in (step.via, step.action.source_host if isinstance(step.action, Copy) else ""):
            if other and self.inventory.is_group(other):
                raise Problem("rollouts.one_host", place=place, name=other)
        step = replace(filled(step, known), host=self.inventory.spelt(step.via) if step.via else host)
        if isinstance(step.action, Reboot) and not step.host:
            raise Problem("rollouts.reboots_the_bot")
        self.result.tasks.append(replace(task, step=step, values=known, outputs=outputs))

    def _value(self, key: str, host: str, place: Phrase) -> str:
        if key in self.result.parameters:
            return self.result.parameters[key]
        name, settings = key.removeprefix("host:"), self.config.hosts.get(host)
        if name == "name":
            return host or "local"
        if not settings or name not in settings.vars:
            raise Problem("rollouts.unknown_variable", place=place, name=name, host=host or "local")
        return self.result.variables.setdefault(name, {}).setdefault(host, settings.vars[name])

    def _saver(self, key: str, host: str, place: Phrase) -> int:
        """A host's own output, or else the only one of that name."""
        name, savers = key.removeprefix("output:"), self._savers.get(key, {})
        if host in savers:
            return savers[host]
        if not savers:  # a gate may come before the step that saves it
            raise Problem("rollouts.unknown_output", place=place, name=name)
        if len(savers) > 1:
            raise Problem("rollouts.whose_output", place=place, name=name, host=host or "local")
        return next(iter(savers.values()))
