"""Finding the runbooks that answer an incident's alerts, and the values that their labels give."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bot.domain.problem import Problem
from bot.plans import values
from bot.plans.folder import PlanFolder
from bot.plans.format.alert_rules import rule_of
from bot.plans.format.parameters import check_value
from bot.plans.format.parse import parse
from bot.plans.format.plan import Plan
from bot.plans.unrolling import texts_of
from bot.store.incidents import StoredAlert

HOST = "host"  # the label that always holds the config's name for the alert's host


@dataclass(frozen=True)
class Answer:
    runbook: str
    values: dict[str, str]
    alerts: tuple[int, ...]


def answers(folder: PlanFolder, alerts: Sequence[StoredAlert]) -> list[Answer]:
    """An alert gets the runbook that matches the most of its labels. It blocks."""
    runbooks, found = dict(_readable(folder)), list[Answer]()
    for stored in alerts:
        labels = {name: value for name, value in stored.alert.labels.items() if name != HOST}
        labels |= {HOST: stored.hosts[0]} if stored.hosts else {}
        fitting = [
            (len(rule.labels), name)
            for name, plan in runbooks.items()
            for rule in map(rule_of, plan.alerts)
            if rule.matches(stored.alert.name, labels)
        ]
        if fitting:
            plan = runbooks[name := max(fitting, key=lambda pair: pair[0])[1]]
            given = {each.name: labels[each.label] for each in plan.parameters if each.label in labels}
            _add(found, Answer(name, given, (stored.id,)), plan)
    return found


def _readable(folder: PlanFolder) -> Iterator[tuple[str, Plan]]:
    for name in folder.slugs():
        with suppress(Problem):  # /runbooks and the doctor name its fault
            if "alerts" in (text := folder.read(name)).lower() and list(map(rule_of, (plan := parse(text)).alerts)):
                yield name, plan


def _add(found: list[Answer], new: Answer, plan: Plan) -> None:
    for place, old in enumerate(found):
        if old.runbook == new.runbook and (joined := _joined(old.values, new.values, plan)) is not None:
            found[place] = replace(old, values=joined, alerts=old.alerts + new.alerts)
            return
    found.append(new)


def _joined(old: dict[str, str], new: dict[str, str], plan: Plan) -> dict[str, str] | None:
    """Values that differ only in the host make one rollout, if that parameter does nothing but name steps' hosts."""
    steps = (*plan.steps, *(check.as_step for check in plan.checks))
    in_actions = values.used(*(text for step in steps for text in (*texts_of(step), step.undo)))
    joined = dict(old)
    for each in (each for each in plan.parameters if old.get(each.name) != new.get(each.name)):
        if each.label != HOST or f"param:{each.name}" in in_actions or each.name not in old.keys() & new.keys():
            return None
        joined[each.name] = ",".join(dict.fromkeys([*old[each.name].split(","), new[each.name]]))
        try:
            check_value(each, joined[each.name])
        except Problem:
            return None
    return joined
