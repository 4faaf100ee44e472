"""Whether a change covers ground that a waiting plan names, so that a model can't carry the plan out on the side."""

import os
from functools import lru_cache
from pathlib import Path

from bot.plans import ledger
from bot.plans.parse import parse
from bot.plans.plan import Command, Edit, State, Write
from bot.policy.permissions import Effect
from bot.store.schema import Tx

WAITING = (State.PENDING, State.APPROVED)


def claimant(tx: Tx, effect: Effect, workspace: Path, current: str) -> str:
    """The slug of such a plan, or "". The conversation's own plan counts whatever its state."""
    own = ledger.get(tx, current)
    command = " ".join(effect.command.split())
    for record in [*([own] if own else []), *ledger.find(tx, states=WAITING, limit=None)]:
        hosts, paths, commands = _ground(ledger.text_of(tx, record.slug, record.revision))
        if effect.host:
            claimed = effect.host in hosts
        else:
            files = {os.path.realpath(workspace / Path(path).expanduser()) for path in paths}
            claimed = not files.isdisjoint(effect.paths) or any(planned in command for planned in commands)
        if claimed:
            return record.slug
    return ""


@lru_cache(maxsize=4096)
def _ground(text: str) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The hosts that a plan changes, and its local files and commands."""
    steps = parse(text).steps
    local = [step.action for step in steps if not step.host]
    return (
        frozenset(step.host for step in steps),
        frozenset(action.path for action in local if isinstance(action, Write | Edit)),
        frozenset(" ".join(action.command.split()) for action in local if isinstance(action, Command)),
    )
