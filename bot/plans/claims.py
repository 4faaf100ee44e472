"""Whether a change covers ground that a waiting plan names, so that a model can't carry the plan out on the side."""

import os
from functools import lru_cache
from pathlib import Path

from bot.domain.problem import Problem
from bot.plans import ledger
from bot.plans.parse import parse
from bot.plans.plan import Command, State, Step
from bot.policy.permissions import Effect
from bot.store.schema import Tx

WAITING = (State.PENDING, State.APPROVED)


def claimant(tx: Tx, effect: Effect, workspace: Path, current: str) -> str:
    """The slug of such a plan, or "". The files and commands of the conversation's own plan count whatever its state."""
    own = ledger.get(tx, current)
    command = " ".join(effect.command.split())
    for record in [*([own] if own else []), *ledger.find(tx, states=WAITING, limit=None)]:
        steps = [step for step in _steps(ledger.text_of(tx, record.slug, record.revision)) if step.host == effect.host]
        whole_host = effect.host and record.state in WAITING
        if any(whole_host or _covers(step, effect, command, workspace) for step in steps):
            return record.slug
    return ""


def _covers(step: Step, effect: Effect, command: str, workspace: Path) -> bool:
    if isinstance(step.action, Command):
        return " ".join(step.action.command.split()) in command
    if step.action is None:
        return False
    path = step.action.path
    return (path if step.host else os.path.realpath(workspace / os.path.expanduser(path))) in effect.paths  # noqa: PTH111


@lru_cache(maxsize=4096)
def _steps(text: str) -> tuple[Step, ...]:
    try:
        return parse(text).steps
    except Problem:  # a plan that can't be read can't run either
        return ()
