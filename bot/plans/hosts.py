"""Spelling a plan's hosts as the config does, so that every rule for a host holds however the plan writes it."""

from dataclasses import replace

from bot.hosts.inventory.inventory import Inventory
from bot.plans.format.plan import Action, Copy, Plan, Step


def as_configured(plan: Plan, inventory: Inventory) -> Plan:
    spelt = inventory.spelt

    def via(name: str) -> str:
        return name and (spelt(name) or "local")

    def action_of(step: Step) -> Action | None:
        action = step.action
        return replace(action, source_host=spelt(action.source_host)) if isinstance(action, Copy) else action

    steps = tuple(
        replace(each, host=spelt(each.host), via=via(each.via), action=action_of(each)) for each in plan.steps
    )
    checks = tuple(replace(each, host=spelt(each.host), via=via(each.via)) for each in plan.checks)
    dependencies = tuple(replace(each, host=spelt(each.host)) for each in plan.dependencies)
    return replace(plan, steps=steps, checks=checks, dependencies=dependencies)
