"""Making a spec of a plan. It reads every command, so call it outside transactions and the event loop."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from bot.config.schema import Config, Limits
from bot.domain.host_names import host_ranges
from bot.domain.package_data import data_patterns
from bot.domain.problem import Problem
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.ssh.route import route_to
from bot.plans import values
from bot.plans.claims import claim_of, real_path
from bot.plans.format.plan import Command, Copy, Dependency, Edit, Plan, Reboot, Step, Write
from bot.plans.listing import digest_of
from bot.plans.unrolling import Unrolled, filled, unroll
from bot.policy.commands.classify import classify
from bot.policy.commands.loose import base_name, outline
from bot.policy.commands.rules import Rules
from bot.policy.risks import Risk, command_risks, path_risks
from bot.runs.spec import Changes, Kind, Spec, Task
from bot.skills.catalog import SkillCatalog

_PATTERNS = data_patterns("runs/compile.toml")
_SYSTEM_FOLDER = re.compile(r"^(?:/usr(?:/local)?)?/s?bin/")
_PLACES_FILES = {"ln", "cp", "install", "sed", "a2ensite", "a2enmod", "a2dissite", "a2dismod"}
_MOVES_FILES = {"mv", "rm", "unlink", "mkdir", "rmdir", "chmod", "chown"}
_KINDS = {Command: Kind.COMMAND, Write: Kind.FILE, Edit: Kind.FILE, Copy: Kind.COPY, Reboot: Kind.REBOOT}
# Whatever starts or installs something is undone by these, and is not itself to be labelled so.
_USUAL_IN_AN_UNDO = {Risk.STOPS_SERVICE, Risk.KILLS_PROCESSES, Risk.REMOVES_PACKAGES}
REBOOT_SECONDS = 600


def compile_plan(slug: str, text: str, plan: Plan, config: Config, inventory: Inventory, rules: Rules) -> Spec:
    unrolled = unroll(plan, config, inventory)
    judged, tasks = cache(partial(_judged, config.limits, rules)), []
    for each in unrolled.tasks:
        task = judged(each.number, each.is_check, replace(each.step, host=""))  # once for all hosts, if it is the same
        place = {"wave": each.wave, "stage": each.stage, "values": each.values, "outputs": each.outputs}
        tasks.append(replace(task, step=each.step, for_host=each.for_host if each.step.via else None, **place))  # type: ignore[arg-type]
    targets = dict.fromkeys(item.host for items in (plan.steps, plan.checks) for item in items)
    spec = Spec(
        slug,
        text,
        digest_of(text),
        tuple(tasks),
        plan.title,
        plan.context,
        tuple(_dependencies(plan, unrolled, config, inventory)),
        outline=tuple(_outline(plan, unrolled, tasks)),
        stages=tuple(unrolled.stages),
        pauses=unrolled.pauses,
        parameters={key.removeprefix("param:"): value for key, value in unrolled.parameters.items()},
        groups={name: host_ranges(inventory.members(name)) for name in targets if inventory.is_group(name)},
        variables=unrolled.variables,
    )
    spec = replace(spec, addresses=addresses_of(sorted(spec.hosts), config))
    return replace(spec, digest=digest_of(json.dumps([spec.digest, spec.covered]))) if spec.covered else spec


def addresses_of(hosts: Iterable[str], config: Config) -> dict[str, str]:
    """Where each name leads, and as whom. It reads ssh_config."""
    found = dict.fromkeys(filter(None, hosts), "?")
    for name in (each for each in found if each in config.hosts):
        with suppress(Problem):  # it is reported when the host is used
            found[name] = " → ".join(f"{hop.user}@{hop.place}" for hop in route_to(name, config))
    return found


def steers_the_bot(spec: Spec, catalog: SkillCatalog, workspace: Path) -> bool:
    local = [task for task in spec.tasks if not task.host]
    steps = [*(task.step for task in local), *(Step("", action=Command(task.step.undo)) for task in local)]
    programs = [word for task in local for word in (*task.command.split()[:1], *task.step.undo.split()[:1])]
    paths = {*programs, *(path for step in steps for path in claim_of(step).paths)}
    return catalog.steered_by(real_path(workspace, path) for path in paths)


def step_task(number: int, step: Step, seconds: int, rules: Rules) -> Task:
    command = step.command
    kind = Kind.WAIT if step.wait else _KINDS[type(step.action)] if step.action else Kind.OPEN
    if command and (step.wait or _only_reads(command, rules)):  # a wait runs in the read-only shell
        changes = Changes.NOTHING
    else:
        changes = Changes.FILES if step.path else Changes.ANYTHING
    task = Task(kind, number, step, step.timeout or seconds, changes=changes, undo_changes=_undo_changes(step, command))
    return replace(task, risks=_risks(step), reloads=step.reload or bool(command and _only_reloads(command)))


def _judged(limits: Limits, rules: Rules, number: int, is_check: bool, step: Step) -> Task:
    seconds = limits.command_seconds if is_check or step.wait else limits.step_seconds
    task = step_task(number, step, REBOOT_SECONDS if isinstance(step.action, Reboot) else seconds, rules)
    return replace(task, kind=Kind.CHECK) if is_check else task


def _outline(plan: Plan, unrolled: Unrolled, tasks: list[Task]) -> Iterable[Task]:
    """A value can make a step risky on one host only, so each has the worst that holds on any."""
    by_number: dict[tuple[bool, int], list[Task]] = {}
    for task in tasks:
        by_number.setdefault((task.kind is Kind.CHECK, task.number), []).append(task)
    for (is_check, number), alike in sorted(by_number.items()):
        step = plan.checks[number - 1].as_step if is_check else plan.steps[number - 1]
        worst = max(alike, key=lambda task: list(Changes).index(task.changes))
        risks = tuple(risk for risk in Risk if any(risk in task.risks for task in alike))
        step = filled(step, unrolled.parameters if alike[1:] else worst.values)
        yield replace(worst, step=step, risks=risks, for_host=step.host if step.via else None)


def _dependencies(plan: Plan, unrolled: Unrolled, config: Config, inventory: Inventory) -> Iterable[Dependency]:
    for each in plan.dependencies:
        for host in inventory.members(each.host):
            variables = (config.hosts[host].vars if host in config.hosts else {}) | {"name": host}
            known = unrolled.parameters | {f"host:{name}": value for name, value in variables.items()}
            yield Dependency(values.in_text(each.path, known), host)


def _risks(step: Step) -> tuple[Risk, ...]:
    risks = set(command_risks(step.undo)) - _USUAL_IN_AN_UNDO if step.undo else set()
    risks |= set(command_risks(step.command)) if step.command else set()
    risks |= set(path_risks(step.path)) if step.path else set()
    risks |= set(command_risks("reboot")) if isinstance(step.action, Reboot) else set()
    return tuple(risk for risk in Risk if risk in risks)


def _only_reads(command: str, rules: Rules) -> bool:
    """What is still a placeholder here may turn out to be any word, an option too."""
    command = values.with_any_values(command)
    return classify(command, rules).read_only or bool(re.fullmatch(_PATTERNS["only_harmless"], command.strip()))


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
