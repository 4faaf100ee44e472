"""Arming the timer before an entry starts, and learning its verdict afterwards."""

import asyncio
import contextlib
import time
from dataclasses import replace

from bot.domain.problem import Phrase, Problem
from bot.runs.actions.action import Action
from bot.runs.environment import Environment
from bot.runs.rollback import scope, timer
from bot.runs.rollback.scope import Rescue
from bot.runs.run import Entry, Progress
from bot.runs.spec import Kind

SETTLE_SECONDS = 1  # a reload returns before the service has acted on it


async def arm(action: Action, entry: Entry, folder: str, rescue: Rescue) -> Entry | None:
    """None if it is armed, or else the entry as failed."""
    config, host = action.env.config, action.env.inventory.get(entry.task.host)
    seconds, sudo = config.limits.rollback_seconds, config.hosts[host.name].sudo
    try:
        if rescue.empty:
            raise Problem("runs.no_way_back")
        await timer.arm(host, entry.timer, folder, rescue, config.secrets, seconds, sudo)
    except Problem as problem:
        unarmed = replace(entry, tries=entry.tries - 1, unarmed=True)
        with contextlib.suppress(Problem):  # it may be ticking although the answer was lost
            await timer.disarm(host, entry.timer)
            unarmed = replace(unarmed, timer="")
        return action.troubled(unarmed, Phrase("runs.not_armed", reason=problem.phrase))
    return None


async def settle(action: Action, entry: Entry, *, patient: bool) -> list[Entry]:
    """The entries that the timer's verdict changes."""
    run, host = action.run, entry.task.host
    if (verdict := await _verdict(action.env, entry, patient)) is None:
        return [action.troubled(entry, Phrase("runs.locked_out", host=host), entry.progress)]
    if not verdict.fired:
        return [replace(entry, timer="", note="" if entry.progress is Progress.DONE else entry.note)]
    why = Phrase("runs.rolled_back" if verdict.clean else "runs.rolled_back_partly", host=host)
    output = action.tail(f"{entry.output}\n{verdict.log}".strip())
    entry = action.troubled(replace(entry, timer="", output=output), why, entry.progress)
    rescue, entries = scope.for_entry(run, entry), run.having(entry).entries
    return [
        entry,
        *(replace(entries[each], progress=Progress.ROLLED_BACK) for each in (rescue.positions if rescue else ())),
    ]


async def _verdict(env: Environment, entry: Entry, patient: bool) -> timer.Verdict | None:
    """Cancel the timer after a new login. None if there was no way in.

    Tries are few, since a host may ban an address for failed logins.
    """
    period, began, host = env.config.limits.rollback_seconds, time.monotonic(), env.inventory.get(entry.task.host)
    first = min(SETTLE_SECONDS, period / 4) if entry.task.kind is Kind.COMMAND else 0
    later = (period / 4 + first, period * 3 / 4, period + 2, period * 1.5 + 4, period * 2 + 10, period * 3 + 20)
    for moment in (first, *later) if patient else (first,):
        await asyncio.sleep(began + moment - time.monotonic())
        try:
            await env.inventory.fresh_login(host.name)
        except Problem:
            continue
        for _ in range(2):  # the old connection may be the step's one casualty
            try:
                return await timer.disarm(host, entry.timer)
            except Problem:
                await host.close()
    return None
