"""Giving a spec to a run that was stored without one. That takes the plan parser, which a migration can't rely on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Row

from bot.plans.format.parse import parse
from bot.plans.format.plan import Command, Step
from bot.policy.commands.rules import load_rules
from bot.runs.compile import step_task
from bot.runs.run import snapshot_scope
from bot.runs.spec import Kind, Spec
from bot.store import snapshots
from bot.store.schema import Tx, dump
from bot.store.tables import run_entries, runs


def upgrade(tx: Tx, row: Row[Any], entries: Sequence[dict[str, Any]]) -> tuple[Spec, list[dict[str, Any]]]:
    text, forward = row.detail["text"], "purpose" not in row.detail
    plan, tasks, upgraded = parse(text), [], []
    # The parser may find more open steps than it did, but never other actions.
    exact = (step for step in plan.steps if step.action)
    open_steps = {step.text: step for step in plan.steps if not step.action}
    for wave, entry in enumerate(entries):
        kind, command = Kind(entry["task"]), entry.get("command", "")
        step = Step(entry["text"], action=Command(command) if command else None)
        if forward and kind is not Kind.CHECK:
            step = open_steps.get(step.text, step) if kind is Kind.OPEN else next(exact)
        task = step_task(entry["number"], replace(step, host=entry["host"]), entry["seconds"], load_rules())
        confirm = not forward and bool(command)  # the entry doesn't say whether its step had failed
        tasks.append(replace(task, kind=kind, wave=wave, confirm=confirm, source=entry["number"] - 1))
        changes = snapshots.of(tx, snapshot_scope(row.id, wave))
        upgraded.append(entry | {"left": changes[-1].after if changes else ""})
        tx.execute(run_entries.update().filter_by(run=row.id, position=wave).values(detail=upgraded[-1]))
    spec = Spec(row.slug, text, row.detail["digest"], tuple(tasks), plan.title, plan.context, plan.dependencies)
    tx.execute(runs.update().filter_by(id=row.id).values(spec=dump(spec)))
    return spec, upgraded
