"""Spelling a plan's hosts as the config does, so that every rule for a host holds however the plan writes it."""

import contextlib
from dataclasses import replace
from typing import TypeVar

from bot.domain.problem import Problem
from bot.hosts.inventory.inventory import Inventory
from bot.plans.format.plan import Check, Dependency, Plan, Step

Placed = TypeVar("Placed", Step, Check, Dependency)


def as_configured(plan: Plan, inventory: Inventory) -> Plan:
    def spelt(item: Placed) -> Placed:
        return replace(item, host=configured_name(item.host, inventory))

    steps, checks = tuple(spelt(each) for each in plan.steps), tuple(spelt(each) for each in plan.checks)
    return replace(plan, steps=steps, checks=checks, dependencies=tuple(spelt(each) for each in plan.dependencies))


def configured_name(name: str, inventory: Inventory) -> str:
    with contextlib.suppress(Problem):  # an unknown one is refused before the run
        return inventory.get(name).name
    return name
