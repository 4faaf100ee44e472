"""What code can tell is wrong with a plan before anyone reads it."""

import asyncio
import contextlib
import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby

from bot.config.schema import Config
from bot.domain.problem import Phrase, Problem
from bot.hosts.inventory.inventory import Inventory
from bot.plans import values
from bot.plans.format.outline import WORDS, names_rollback, options_in, words_of
from bot.plans.format.plan import Action, Command, Copy, Edit, Plan, Write
from bot.plans.shell_state import Session
from bot.policy.risks import Risk, command_risks, programs, syntax_error
from bot.policy.secrets import has_mask, secret_names

MAX_COMMAND_BYTES = 100_000
PROBE_SECONDS = 5

# Alone and without --fail, curl exits 0 on a 502.
_BLIND_CURL = re.compile(r"\s*+curl(?!.*\s(?:-[a-zA-Z]*f|--fail))\s[^|;&\n]*")
# But where the connection is what is tested, any status will do, and other protocols have none.
_ABOUT_TLS = re.compile(r"(?i)\b(?:m?tls|ssl|handshake)\b|[cz]ert[iy]f|сертиф")
_TESTS_CONNECTION = re.compile(
    r"\s--(?:tls|cert-status|pinnedpubkey|ciphers)|\b(?:smtp|imap|pop3|s?ftp|ldap|telnet)s?://"
)
# Not Go's `{{.Names}}`, `{{json .}}` and `{{end}}`, GitHub's `${{ x }}` or awk's `{{print}}`.
_PLACEHOLDER = re.compile(
    r"(?<!\$)\{\{ *+(?!(?i:secret|param|host|output) *:|(?:end|else|nil|break|continue|print|println|next|exit) *\})"
    r"[^\W\d][\w.-]*+(?: *: *[\w.-]++| *\|[^{}\n]{1,80})? *\}\}"
)
# Where braces belong: in a template or playbook, and in a command that fills them in.
_TEMPLATE = re.compile(
    r"\.(?:j2|jinja2?|te?mpl(?:ate)?|tpl|hbs|mustache|twig|liquid|njk|html?|vue)\b|templates?/|\{%|\{\{[#/]|legendFormat"
    r"|\bansible|(?:tasks|roles):\n|[Jj]ustfile|\.(?:format|render|replace)\(|\(f[\"']"
)
_PATH = re.compile(r"(?<!\S)/[\w./-]*+\{\{\w+\}\}")  # of a file, where even a template's command has no use for them
_SUBSTITUTED = re.compile(r"\bs[^\w\s](\{\{[^{}]*\}\})")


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
    """All of `lint`, and the programs that the hosts lack. A host that doesn't answer in time is left out."""
    findings = await asyncio.to_thread(lint, plan, {*config.hosts, *config.groups}, config.secrets)
    wanted = await asyncio.to_thread(_wanted_programs, plan)
    missing = await asyncio.gather(*(_missing(inventory, host, numbers) for host, numbers in wanted.items()))
    return [*findings, *(finding for of_host in missing for finding in of_host)]


def lint(plan: Plan, hosts: Collection[str] | None, secrets: Collection[str] | None) -> list[Finding]:
    """What the text alone shows. Without `hosts` or `secrets`, any such name passes."""
    unclear = [Finding("plans.unclear_section", detail=str(line)) for line in plan.unclear_lists]
    found = [*_alternatives(plan), *_split_stages(plan), *_of_commands(plan), *_blind_curls(plan)]
    return list(dict.fromkeys([*unclear, *found, *_of_names(plan, hosts, secrets)]))


def _parts(plan: Plan) -> Iterator[tuple[int, str, Action | None, bool]]:
    """Each step, undo and check: its number, host and action, and whether it is a step."""
    for number, step in enumerate(plan.steps, 1):
        host = step.via or step.host
        yield number, host, step.action, True
        yield from ((number, host, Command(command), False) for command in (step.undo, step.unless) if command)
    yield from ((0, check.via or check.host, check.as_step.action, False) for check in plan.checks)


def is_too_long(command: str) -> bool:
    return len(command.encode(errors="replace")) > MAX_COMMAND_BYTES


def _alternatives(plan: Plan) -> Iterator[Finding]:
    # A label above the first step ends up in the context.
    first = next((name for name in options_in(plan.context)[-1:] if name in "1aа"), "")
    for number, step in enumerate(plan.steps, 1):
        names = options_in(step.text)
        if (first and set(names) - {first}) or (number > 1 and WORDS["instead"].intersection(words_of(step.text)[:1])):
            yield Finding("drafts.alternatives", number)
        # A bold label between two steps is the last line of the first.
        above = plan.steps[number - 2].text.partition("\n")[2].rpartition("\n")[2] if number > 1 else ""
        if (number > 1 and names_rollback(step.text.partition("\n")[0])) or ("**" in above and names_rollback(above)):
            yield Finding("drafts.rollback_step", number)
        first = first or "".join(names[:1])


def _split_stages(plan: Plan) -> Iterator[Finding]:
    """A lone `via` step mostly takes a host out of its pool, and the next one puts it back."""
    drained: dict[str, int] = {}  # by group, the step that ended its stage
    for host, numbered in groupby(enumerate(plan.steps, 1), lambda each: each[1].host):
        steps = dict(numbered)
        vias = sum(bool(step.via) for step in steps.values())
        if vias and host in drained:
            yield Finding("drafts.split_stage", drained.pop(host), host)
        elif vias == 1:
            drained[host] = max(steps) + 1


def _of_commands(plan: Plan) -> Iterator[Finding]:
    session = Session()
    for number, host, action, is_step in _parts(plan):
        found: list[tuple[str, str]] = []
        if isinstance(action, Write | Edit):
            found += session.needed([f"> {action.path}"], host)
        elif isinstance(action, Command) and is_too_long(action.command):
            found.append(("too_long", str(MAX_COMMAND_BYTES // 1000)))
        elif isinstance(action, Command):
            command, step = values.PLACEHOLDER.sub("/value", action.command), plan.steps[number - 1]  # may be a path
            found += session.read(command, host, is_step=is_step, is_last=number == len(plan.steps))
            found += [("syntax", error)] if (error := syntax_error(command)) else []
            found += [("mask", "")] if has_mask(command) else []
            if is_step and not (step.undo or step.no_undo or step.reload or step.wait) and _needs_undo(command):
                found.append(("no_undo", ""))
        yield from (Finding(f"drafts.{key}", number, " ".join(detail[:100].split())) for key, detail in found)
    if len(plan.steps) > 1 and not any(check.command for check in plan.checks):
        yield Finding("drafts.no_verification")


def _blind_curls(plan: Plan) -> Iterator[Finding]:
    waits = [(number, step) for number, step in enumerate(plan.steps, 1) if step.wait]
    for number, step in (*waits, *((0, check.as_step) for check in plan.checks)):
        command = values.PLACEHOLDER.sub("/value", step.command)
        only_tls = "https://" in command and _ABOUT_TLS.search(step.text)
        if _BLIND_CURL.fullmatch(command) and not (only_tls or _TESTS_CONNECTION.search(command)):
            yield Finding("drafts.blind_curl", number)


def _of_names(plan: Plan, hosts: Collection[str] | None, secrets: Collection[str] | None) -> Iterator[Finding]:
    commands = (action.command for _, _, action, _ in _parts(plan) if isinstance(action, Command))
    substituted = {name for command in commands for name in _SUBSTITUTED.findall(command)}
    for number, step in (*enumerate(plan.steps, 1), *((0, check.as_step) for check in plan.checks)):
        names = [*step.host.split(","), step.via, step.action.source_host if isinstance(step.action, Copy) else ""]
        names = [name for name in names if not values.used(name)]  # a runbook's, which has no value yet
        unknown = [name for name in names if hosts is not None and name not in hosts and name not in ("", "local")]
        yield from (Finding("drafts.unknown_host", number, name) for name in unknown)
    for number, _, action, _ in _parts(plan):
        if isinstance(action, Write | Edit):
            text = f"{action.path}\n{action.content if isinstance(action, Write) else action.new}"
        else:
            text = action.command if isinstance(action, Command) else ""
        unknown = [] if secrets is None else [name for name in secret_names(text) if name not in secrets]
        yield from (Finding("drafts.unknown_secret", number, name) for name in unknown)
        in_file = set(_PLACEHOLDER.findall(action.old)) if isinstance(action, Edit) else set()
        names = _PLACEHOLDER.findall(" ".join(_PATH.findall(text)) if _TEMPLATE.search(text) else text)
        left = (name for name in names if name not in substituted and name not in in_file)
        yield from (Finding("drafts.placeholder", number, name[:100]) for name in left)


def _needs_undo(command: str) -> bool:
    """Neither running as root nor a restart leaves anything to take back."""
    harmless = {Risk.RUNS_AS_ROOT, *([Risk.STOPS_SERVICE] if "restart" in command and "stop" not in command else [])}
    return not harmless.issuperset(command_risks(command))


def _wanted_programs(plan: Plan) -> dict[str, dict[str, int]]:
    """By host, each program's first step; unless an earlier step mentions it, as one that installs it would."""
    wanted: dict[str, dict[str, int]] = {}
    mentioned: dict[str, set[str]] = {}
    for number, host, action, _ in _parts(plan):
        earlier = mentioned.setdefault(host, set())
        if isinstance(action, Command) and "install" not in earlier and not is_too_long(action.command):
            for program in programs(action.command):
                if program not in earlier and "/" not in program and "{" not in program:
                    wanted.setdefault(host, {}).setdefault(program, number)
        text = repr(action).replace("\\n", " ")
        earlier.update(re.findall(r"[\w.+-]+", text), re.findall(r"[^\W_]+", text), re.findall("install", text))
    return wanted


async def _missing(inventory: Inventory, host: str, numbers: dict[str, int]) -> list[Finding]:
    names = " ".join(map(shlex.quote, numbers))
    probe = f'PATH="$PATH:/usr/sbin:/sbin"; for p in {names}; do command -v -- "$p" >/dev/null || echo "$p"; done'
    absent = []
    # An unknown host has its own finding; an unreachable one can't be asked. A group's first host stands for it.
    with contextlib.suppress(Problem, TimeoutError):
        async with asyncio.timeout(PROBE_SECONDS):
            outcome = await inventory.get(inventory.members(host)[0]).run(probe, seconds=PROBE_SECONDS)
            absent = outcome.stdout.decode(errors="replace").splitlines()
    return [Finding("drafts.missing_program", numbers[name], name) for name in absent if name in numbers]
