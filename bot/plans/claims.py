"""Whether a change covers ground that a waiting plan names, so that a model can't carry the plan out on the side."""

import os
from functools import lru_cache
from pathlib import Path

from bot.domain.problem import Problem
from bot.hosts.inventory.inventory import Inventory
from bot.plans import ledger
from bot.plans.format.parse import parse
from bot.plans.format.plan import Command, State, Step
from bot.plans.hosts import configured_name
from bot.policy.permissions import Effect
from bot.policy.risks import named_paths
from bot.store.schema import Tx

WAITING = (State.PENDING, State.APPROVED)


def claimant(tx: Tx, effect: Effect, workspace: Path, inventory: Inventory, current: str) -> str:
    """The slug of such a plan, or "". The conversation's own plan counts in any state, but not its whole host."""
    own = ledger.get(tx, current)
    command = " ".join(effect.command.split())
    for record in [*([own] if own else []), *ledger.find(tx, states=WAITING, limit=None)]:
        planned = _steps(ledger.text_of(tx, record.slug, record.revision))
        steps = [step for step in planned if configured_name(step.host, inventory) == effect.host]
        whole_host = effect.host and record.state in WAITING
        if any(whole_host or _covers(step, effect, command, workspace) for step in steps):
            return record.slug
    return ""


def _covers(step: Step, effect: Effect, command: str, workspace: Path) -> bool:
    if step.action is None:
        return False
    if not isinstance(step.action, Command):
        paths = [step.action.path]
    elif " ".join(step.action.command.split()) in command:
        return True
    else:
        paths = [*named_paths(step.action.command), *step.action.command.split()[1:]]
    # That two commands share a word, a folder or /dev/null says nothing.
    files = {path for path in effect.paths if step.host or not effect.command or os.path.isfile(path)}  # noqa: PTH113
    return any((path if step.host else real_path(workspace, path)) in files for path in paths)


def real_path(workspace: Path, path: str) -> str:
    return os.path.realpath(workspace / os.path.expanduser(path))  # noqa: PTH111 (pathlib's fails on an unknown user)


@lru_cache(maxsize=4096)
def _steps(text: str) -> tuple[Step, ...]:
    try:
        return parse(text).steps
    except Problem:  # a plan that can't be read can't run either
        return ()
