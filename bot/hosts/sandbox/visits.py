"""Logging in to many hosts, to learn which answer and how well each keeps planning read-only."""

import asyncio
from collections.abc import Sequence

from bot.domain.problem import Problem
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.probe import Level
from bot.hosts.sandbox.shell import ReadOnlyShell

AT_ONCE = 2  # a handshake is mostly Python, and a jump host drops logins past its tenth
PATIENCE = 0.25  # seconds; then one more starts anyway, so that silent hosts don't queue up
FEW = 8  # a phone's screen: hosts with a line each, groups, or questions about keys

States = dict[str, Level | Problem]


async def visit_each(names: Sequence[str], inventory: Inventory, shell: ReadOnlyShell) -> States:
    async def state(name: str) -> Level | Problem:
        try:
            async with inventory.visit(name) as host:
                return await shell.level(host)
        except Problem as problem:
            return problem

    async def work_through() -> None:
        for name in waiting:
            tasks[name] = group.create_task(state(name))
            await asyncio.wait([tasks[name]], timeout=PATIENCE)

    tasks: dict[str, asyncio.Task[Level | Problem]] = {}
    waiting = iter(names)
    async with asyncio.TaskGroup() as group:
        for _ in range(AT_ONCE):
            group.create_task(work_through())
    return {name: task.result() for name, task in tasks.items()}


def folded(states: States) -> list[list[str]]:
    """A few hosts each by itself. Of more, those with the same state together, troubles first."""
    if len(states) <= FEW:
        return [[name] for name in states]
    groups: dict[object, list[str]] = {}
    for name, state in sorted(states.items(), key=lambda each: isinstance(each[1], Level)):
        kind = state if isinstance(state, Level) else (state.phrase.key, state.phrase.values.get("reason"))
        groups.setdefault((kind, bool(name)), []).append(name)
    return list(groups.values())
