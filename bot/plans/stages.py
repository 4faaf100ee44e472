"""A plan's stages: which hosts do which steps, in which waves, and which checks stand between the waves."""

from dataclasses import dataclass
from itertools import chain, groupby, repeat

from bot.domain.problem import Problem
from bot.hosts.inventory.inventory import Inventory
from bot.plans.format.plan import Plan, Step

DEFAULT_WAVES = "1,25%"


@dataclass(frozen=True)
class Stage:
    """Neighbouring steps with the same hosts."""

    target: str  # as the plan names them
    steps: tuple[int, ...]
    waves: tuple[tuple[str, ...], ...]
    pause: str = ""
    gates: tuple[int, ...] = ()  # the checks that each wave must pass

    @property
    def hosts(self) -> list[str]:
        return [host for wave in self.waves for host in wave]

    @property
    def is_rollout(self) -> bool:
        return len(self.hosts) > 1


def stages_of(plan: Plan, inventory: Inventory) -> list[Stage]:
    members = {item.host: inventory.members(item.host) for items in (plan.steps, plan.checks) for item in items}
    neighbours = groupby(enumerate(plan.steps, 1), lambda numbered: members[numbered[1].host])
    parts = [(hosts, dict(steps)) for hosts, steps in neighbours]
    last = {frozenset(hosts): steps for hosts, steps in parts}
    stages = []
    for hosts, steps in parts:
        first, gates = _first_of(steps, len(hosts)), []
        for number, check in enumerate(plan.checks, 1):
            is_about_it = check.command and last.get(frozenset(members[check.host])) is steps
            gates += [number] if is_about_it and inventory.is_group(check.host) else []
        stages.append(Stage(first.host, tuple(steps), waves_of(hosts, first.waves), first.pause, tuple(gates)))
    return stages


def waves_of(hosts: tuple[str, ...], written: str) -> tuple[tuple[str, ...], ...]:
    """The last size repeats. A percentage is of the whole group, rounded down, and at least 1."""
    words = (written or DEFAULT_WAVES).replace("all", "100%").split(",")
    sizes = [max(1, len(hosts) * int(word[:-1]) // 100) if word.endswith("%") else int(word) for word in words]
    waves, start, endless = [], 0, chain(sizes, repeat(sizes[-1]))
    while start < len(hosts):
        waves.append(hosts[start : (start := start + next(endless))])
    return tuple(waves)


def _first_of(steps: dict[int, Step], hosts: int) -> Step:
    """Other waves on a later step don't begin a new stage: that could take every host out of its pool at once."""
    start, first = next(iter(steps.items()))
    for number, step in steps.items():
        if step.waves not in ("", first.waves) or step.pause not in ("", first.pause):
            raise Problem("rollouts.waves_not_first", number=number, first=start)
        if hosts > 1 and step.action is None:
            raise Problem("rollouts.open_step", number=number)
    return first
