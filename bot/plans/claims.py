"""Whether a change covers ground that a waiting plan names, so that a model can't carry the plan out on the side."""

import os
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path

from bot.domain.problem import Problem
from bot.hosts.inventory.inventory import Inventory
from bot.plans import ledger
from bot.plans.format.parse import parse
from bot.plans.format.plan import Command, Step
from bot.policy.permissions import Effect
from bot.policy.risks import named_paths
from bot.store.database import Database


@dataclass(frozen=True)
class Claim:
    """What one step names."""

    host: str
    command: str = ""
    paths: frozenset[str] = frozenset()


def claimant(database: Database, effect: Effect, workspace: Path, inventory: Inventory, current: str) -> str:
    """The slug of such a plan, or "". The conversation's own plan counts in any state, but not its whole host.

    It may read every waiting plan, so call it in a thread.
    """
    with database.frozen_view() as tx:
        plans = ledger.waiting_texts(tx, current)
    command = " ".join(effect.command.split())
    # That two commands share a word, a folder or /dev/null says nothing.
    files = {path for path in effect.paths if effect.host or not command or os.path.isfile(path)}  # noqa: PTH113
    resolved = str if effect.host else cache(partial(real_path, workspace))
    for slug, state, text in plans:
        for claim in (each for each in _claims(text) if effect.host in inventory.members(each.host)):
            whole_host = effect.host and state in ledger.WAITING
            same_file = files and not files.isdisjoint(map(resolved, claim.paths))
            if whole_host or same_file or (claim.command and claim.command in command):
                return slug
    return ""


def real_path(workspace: Path, path: str) -> str:
    return os.path.realpath(workspace / os.path.expanduser(path))  # noqa: PTH111 (pathlib's fails on an unknown user)


def claim_of(step: Step) -> Claim:
    if not isinstance(step.action, Command):
        return Claim(step.host, paths=frozenset([step.path] if step.path else []))
    words = step.action.command.split()
    return Claim(step.host, " ".join(words), frozenset([*named_paths(step.action.command), *words[1:]]))


@lru_cache(maxsize=4096)
def _claims(text: str) -> list[Claim]:
    try:
        steps = parse(text).steps
    except Problem:  # a plan that can't be read can't run either
        return []
    return [*map(claim_of, steps), *(replace(claim_of(step), host=step.via) for step in steps if step.via)]
