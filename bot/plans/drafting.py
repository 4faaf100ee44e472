"""Fitting a model's edits to the real files, so that the plan shows whole lines that are really there."""

from dataclasses import replace
from pathlib import PurePosixPath

from bot.domain.problem import Problem
from bot.hosts.files.text import TextFile, replace_once
from bot.hosts.host import Host
from bot.hosts.inventory.inventory import Inventory
from bot.plans.format.plan import Edit, Plan, Step, Write
from bot.policy.commands.classify import classify
from bot.policy.commands.rules import Rules
from bot.policy.risks import programs
from bot.policy.secrets import Masker

# These touch only the files that their line names.
_PLAIN_PROGRAMS = {"cat", "chmod", "chown", "echo", "mkdir", "printf", "sleep", "sudo", "tee", "touch"}


async def fit_to_files(plan: Plan, inventory: Inventory, masker: Masker, rules: Rules, megabytes: int) -> Plan:
    """Raises a Problem for an edit that can't apply. All of it happens on masked text, so no secret enters a plan."""
    texts: dict[tuple[str, str], str | None] = {}
    steps: list[Step] = []
    for number, step in enumerate(plan.steps, 1):
        if isinstance(step.action, Write | Edit) and (not step.host or step.host in inventory.names):
            host = inventory.get(step.host)
            file = step.host, await host.resolve(step.action.path)
            if isinstance(step.action, Write):
                texts[file] = step.action.content.replace("\r\n", "\n")
            else:
                text = texts[file] if file in texts else await _masked_text(host, file[1], masker, megabytes)
                try:
                    edit, texts[file] = _widened(step.action, text)
                    step = replace(step, action=edit)
                except Problem as problem:
                    if not any(_may_change(earlier, step.host, file[1], rules) for earlier in steps):
                        raise Problem("drafts.edit_does_not_fit", number=number, reason=problem.phrase) from None
        steps.append(step)
    return replace(plan, steps=tuple(steps))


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


def _may_change(step: Step, host: str, path: str, rules: Rules) -> bool:
    if step.host != host or isinstance(step.action, Write | Edit):
        return False
    if not (command := step.command):
        return True
    if classify(command, rules).read_only:
        return False
    spelled_out = set(programs(command)) <= _PLAIN_PROGRAMS and not set(command) & set("$`*?[{")
    return not spelled_out or PurePosixPath(path).name in command
