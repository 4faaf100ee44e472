"""Making a spec of a plan. It reads every command, so call it outside transactions and the event loop."""

import re
from dataclasses import replace
from pathlib import Path

from bot.config.schema import Limits
from bot.domain.package_data import data_patterns
from bot.plans.claims import claim_of, real_path
from bot.plans.format.plan import Command, Plan, Step
from bot.plans.listing import digest_of
from bot.policy.commands.classify import classify
from bot.policy.commands.loose import base_name, outline
from bot.policy.commands.rules import Rules
from bot.runs.spec import Changes, Kind, Spec, Task
from bot.skills.catalog import SkillCatalog

_PATTERNS = data_patterns("runs/compile.toml")
_SYSTEM_FOLDER = re.compile(r"^(?:/usr(?:/local)?)?/s?bin/")
_PLACES_FILES = {"ln", "cp", "install", "sed", "a2ensite", "a2enmod", "a2dissite", "a2dismod"}
_MOVES_FILES = {"mv", "rm", "unlink", "mkdir", "rmdir", "chmod", "chown"}


def compile_plan(slug: str, text: str, plan: Plan, limits: Limits, rules: Rules) -> Spec:
    tasks = [step_task(number, step, limits.step_seconds, rules) for number, step in enumerate(plan.steps, 1)]
    for number, check in enumerate(plan.checks, 1):
        step = Step(check.text, check.host, Command(check.command) if check.command else None, strict=check.strict)
        tasks.append(replace(step_task(number, step, limits.command_seconds, rules), kind=Kind.CHECK))
    in_order = tuple(replace(task, wave=wave) for wave, task in enumerate(tasks))
    return Spec(slug, text, digest_of(text), in_order, plan.title, plan.context, plan.dependencies)


def steers_the_bot(spec: Spec, catalog: SkillCatalog, workspace: Path) -> bool:
    local = [task for task in spec.tasks if not task.host]
    steps = [*(task.step for task in local), *(Step("", action=Command(task.step.undo)) for task in local)]
    programs = [word for task in local for word in (*task.command.split()[:1], *task.step.undo.split()[:1])]
    paths = {*programs, *(path for step in steps for path in claim_of(step).paths)}
    return catalog.steered_by(real_path(workspace, path) for path in paths)


def step_task(number: int, step: Step, seconds: int, rules: Rules) -> Task:
    command = step.command
    kind = Kind.COMMAND if command else Kind.FILE if step.action else Kind.OPEN
    if command and (classify(command, rules).read_only or re.fullmatch(_PATTERNS["only_harmless"], command.strip())):
        changes = Changes.NOTHING
    else:
        changes = Changes.FILES if kind is Kind.FILE else Changes.ANYTHING
    return Task(kind, number, step, step.timeout or seconds, changes=changes, undo_changes=_undo_changes(step, command))


def _undo_changes(step: Step, command: str) -> Changes:
    if not step.undo:
        return Changes.RELOAD if step.reload else Changes.NOTHING
    # Doing the same again can only mean "read your files".
    if step.reload or step.undo.strip() == command.strip():
        return Changes.RELOAD
    if _only_reloads(step.undo):  # but `nft -f v1` after `nft -f v2` loads something else
        loads_another = _only_reloads(command) and not set(step.undo.split()[-1:]) <= set(command.split())
        return Changes.ANYTHING if loads_another else Changes.RELOAD
    # A marker that is made and removed may well take a host out of service, so removing alone is not enough.
    programs = {base_name(words[0]) for words in outline(command).commands + outline(step.undo).commands}
    only_files = programs & _PLACES_FILES and programs <= _PLACES_FILES | _MOVES_FILES
    return Changes.FILES if only_files else Changes.ANYTHING


def _only_reloads(command: str) -> bool:
    found = outline(command)
    lines = [_SYSTEM_FOLDER.sub("", " ".join(words)) for words in found.commands]
    rest = [line for line in lines if not re.fullmatch(_PATTERNS["harmless"], line)]
    matched = all(re.fullmatch(_PATTERNS["reload"], line) for line in rest)
    return bool(rest) and matched and set(found.targets) <= {"/dev/null"}
