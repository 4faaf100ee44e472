"""What code can tell is wrong with a plan before anyone reads it."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from bot.config.schema import Config
from bot.domain.problem import Phrase, Problem
from bot.hosts.inventory.inventory import Inventory
from bot.plans.format.plan import Command, Edit, Plan, Write
from bot.policy.risks import Risk, command_risks, programs, syntax_error
from bot.policy.secrets import has_mask, secret_names

# Alone and without --fail, curl exits 0 on a 502.
_BLIND_CURL = re.compile(r"\s*curl(?!.*\s(?:-[a-zA-Z]*f|--fail))\s[^|;&\n]*")


@dataclass(frozen=True)
class Finding:
    key: str
    number: int = 0  # of the step; 0 for the checks
    detail: str = ""

    @property
    def phrase(self) -> Phrase:
        place = Phrase("drafts.step", number=self.number) if self.number else Phrase("drafts.checks")
        return Phrase(self.key, place=place, detail=self.detail)


async def findings_on(plan: Plan, config: Config, inventory: Inventory) -> list[Finding]:
    return list(dict.fromkeys([*_from_text(plan, config), *await _missing_programs(plan, inventory)]))


def _commands(plan: Plan) -> Iterator[tuple[int, str, str]]:
    for number, step in enumerate(plan.steps, 1):
        if isinstance(step.action, Command):
            yield number, step.host, step.action.command
        if step.undo:
            yield number, step.host, step.undo
    yield from ((0, check.host, check.command) for check in plan.checks if check.command)


def _from_text(plan: Plan, config: Config) -> Iterator[Finding]:
    places = [*((number, step.host) for number, step in enumerate(plan.steps, 1)), *((0, c.host) for c in plan.checks)]
    yield from (
        Finding("drafts.unknown_host", number, host) for number, host in places if host not in ("", *config.hosts)
    )
    written = [(number, command) for number, _, command in _commands(plan)]
    for number, command in written:
        if error := syntax_error(command):
            yield Finding("drafts.syntax", number, error)
        if has_mask(command):
            yield Finding("drafts.mask", number)
    for number, step in enumerate(plan.steps, 1):
        if isinstance(step.action, Write | Edit):
            written.append((number, step.action.content if isinstance(step.action, Write) else step.action.new))
        elif step.action and not (step.undo or step.no_undo or step.reload) and _needs_undo(step.action.command):
            yield Finding("drafts.no_undo", number)
    for number, text in written:
        yield from (Finding("drafts.unknown_secret", number, n) for n in secret_names(text) if n not in config.secrets)
    if any(_BLIND_CURL.fullmatch(check.command) for check in plan.checks):
        yield Finding("drafts.blind_curl")
    if len(plan.steps) > 1 and not any(check.command for check in plan.checks):
        yield Finding("drafts.no_verification")


def _needs_undo(command: str) -> bool:
    """Neither running as root nor a restart leaves anything to take back."""
    harmless = {Risk.RUNS_AS_ROOT, *([Risk.STOPS_SERVICE] if "restart" in command and "stop" not in command else [])}
    return not harmless.issuperset(command_risks(command))


async def _missing_programs(plan: Plan, inventory: Inventory) -> list[Finding]:
    """A program counts as missing only if no earlier step on that host mentions it, as one that installs it would."""
    wanted: dict[str, dict[str, int]] = {}
    for number, host, command in _commands(plan):
        earlier = " ".join(
            repr(step.action) for step in plan.steps[: number - 1 if number else None] if step.host == host
        )
        for program in programs(command):
            if program not in earlier and "install" not in earlier and "/" not in program:
                wanted.setdefault(host, {}).setdefault(program, number)
    findings = []
    for host, numbers in wanted.items():
        names = " ".join(map(shlex.quote, numbers))
        probe = f'PATH="$PATH:/usr/sbin:/sbin"; for p in {names}; do command -v -- "$p" >/dev/null || echo "$p"; done'
        with contextlib.suppress(Problem):  # an unknown host has its own finding; an unreachable one can't be asked
            absent = (await inventory.get(host).run(probe, seconds=15)).stdout.decode(errors="replace").splitlines()
            findings += [Finding("drafts.missing_program", numbers[name], name) for name in absent if name in numbers]
    return findings
