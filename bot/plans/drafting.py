"""Fitting a model's edits to the real files, so that the plan shows whole lines that are really there."""

import asyncio
from dataclasses import replace
from pathlib import PurePosixPath

from bot.config.schema import Config
from bot.domain.problem import Phrase, Problem
from bot.domain.waiting import side_by_side
from bot.hosts.files.text import TextFile, replace_once
from bot.hosts.host import Host
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.lost_access import lost_access
from bot.plans import values
from bot.plans.format.plan import Edit, Plan, Step, Write
from bot.plans.unrolling import Placed, unroll
from bot.policy.commands.classify import classify
from bot.policy.commands.rules import Rules
from bot.policy.risks import programs
from bot.policy.secrets import Masker

# These touch only the files that their line names.
_PLAIN_PROGRAMS = {"cat", "chmod", "chown", "echo", "mkdir", "printf", "sleep", "sudo", "tee", "touch"}


async def fit_to_files(plan: Plan, inventory: Inventory, masker: Masker, rules: Rules, config: Config) -> Plan:
    """Raises a Problem for an edit that can't apply. All of it happens on masked text, so no secret enters a plan."""
    unrolled = await asyncio.to_thread(unroll, plan, config, inventory)
    by_host: dict[str, list[Placed]] = {}
    for task in (each for each in unrolled.tasks if not each.is_check):
        by_host.setdefault(task.step.host, []).append(task)
    edited = [host for host, tasks in by_host.items() if any(isinstance(each.step.action, Edit) for each in tasks)]
    known = [host for host in edited if not host or host in config.hosts]

    async def fit(host: str) -> dict[int, Edit]:
        return await _fit(by_host[host], inventory.get(host), masker, rules, config.limits.file_megabytes)

    found = await side_by_side(fit, known, config.limits.parallel_hosts)
    steps = list(plan.steps)
    for number, step in enumerate(plan.steps, 1):
        lines = {
            (edits[number].old, edits[number].new): host
            for host, edits in zip(known, found, strict=True)
            if number in edits
        }
        if len(lines) > 1:
            raise Problem("drafts.lines_differ", number=number, hosts=", ".join(list(lines.values())[:5]))
        if lines and isinstance(step.action, Edit):
            old, new = next(iter(lines))
            steps[number - 1] = replace(step, action=replace(step.action, old=old, new=new))
    return replace(plan, steps=tuple(steps))


def starved_reads(plan: Plan, inventory: Inventory, rules: Rules, config: Config) -> list[str]:
    """For the model: each `wait` and `unless` that would fail in the sandbox, with the run half done. It blocks."""
    firsts = {(task.is_check, task.number): task for task in reversed(unroll(plan, config, inventory).tasks)}
    faults = []
    for (is_check, number), task in sorted(firsts.items()):
        for name, command in (("wait", task.step.command if task.step.wait else ""), ("unless", task.step.unless)):
            if command and (loss := lost_access(values.with_any_values(command), rules)):
                faults.append(f"{'Check' if is_check else 'Step'} {number}: its `{name}` would run read-only, {loss}")
    return faults


async def _fit(tasks: list[Placed], host: Host, masker: Masker, rules: Rules, megabytes: int) -> dict[int, Edit]:
    """One host's edits, widened to whole lines, by their step."""
    texts: dict[str, str | None] = {}
    edits: dict[int, Edit] = {}
    for place, task in enumerate(tasks):
        if not isinstance(action := task.step.action, Write | Edit):
            continue
        try:
            file = await host.resolve(action.path)
        except Problem:
            if task.stage:  # the run reports a host of a rollout that is away
                return {}
            raise
        if isinstance(action, Write):
            texts[file] = action.content.replace("\r\n", "\n")
        elif task.number not in edits and not values.used(action.old):
            text = texts[file] if file in texts else await _masked_text(host, file, masker, megabytes)
            try:
                edits[task.number], texts[file] = _widened(action, text)
            except Problem as problem:
                if not task.step.unless and not any(_may_change(each.step, file, rules) for each in tasks[:place]):
                    reason = (
                        Phrase("drafts.on_host", host=host.name, reason=problem.phrase)
                        if task.stage
                        else problem.phrase
                    )
                    raise Problem("drafts.edit_does_not_fit", number=task.number, reason=reason) from None
    return edits


async def _masked_text(host: Host, path: str, masker: Masker, megabytes: int) -> str | None:
    data = await host.read_whole(path, megabytes)
    return None if data is None else masker.mask(TextFile.decode(data).text)


def _widened(edit: Edit, text: str | None) -> tuple[Edit, str]:
    if text is None:
        raise Problem("drafts.no_file", path=edit.path)
    old, new = edit.old.replace("\r\n", "\n"), edit.new.replace("\r\n", "\n")
    after = replace_once(text, old, new)
    if after == text and not (edit.eol or edit.owner or edit.mode is not None):
        raise Problem("drafts.no_change")
    first = text.index(old)
    start, end = text.rfind("\n", 0, first) + 1, _line_end(text, first + len(old) - 1)
    growth = len(after) - len(text)
    if end + growth > start and after[end + growth - 1] != "\n":
        end = _line_end(text, end)  # the edit took a line break away, joining the next line on
    # An empty side reads as no lines at all, so a line that becomes blank needs a neighbour.
    while "\n" in (text[start:end], after[start : end + growth]) and (start or end < len(text)):
        start, end = (text.rfind("\n", 0, start - 1) + 1, end) if start else (start, _line_end(text, end))
    old, new = text[start:end].removesuffix("\n"), after[start : end + growth].removesuffix("\n")
    return replace(edit, old=old, new=new), after


def _line_end(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)


def _may_change(step: Step, path: str, rules: Rules) -> bool:
    if isinstance(step.action, Write | Edit):
        return False
    if not (command := step.command):
        return True
    if classify(command, rules).read_only:
        return False
    spelled_out = set(programs(command)) <= _PLAIN_PROGRAMS and not set(command) & set("$`*?[{")
    return not spelled_out or PurePosixPath(path).name in command
