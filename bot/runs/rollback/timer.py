"""A timer on the host that puts the way in back, unless a new login has shown that it still works.

The timer and the confirmation compete for one symbolic link, `verdict`, so exactly one of them wins. It is a systemd
unit where it can be, and else a detached process.
"""

import asyncio
import contextlib
import hashlib
import re
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from bot.domain.package_data import data_script
from bot.domain.problem import Phrase, Problem
from bot.hosts.commands import unlisted
from bot.hosts.host import Host
from bot.policy.commands.strict import strict
from bot.policy.secrets import shell_with_secrets
from bot.runs.actions.action import Action
from bot.runs.detached import WATCH_SECONDS, script, trouble
from bot.runs.environment import Environment
from bot.runs.rollback import scope
from bot.runs.rollback.scope import Rescue
from bot.runs.run import Entry, Progress
from bot.runs.spec import Kind

SETTLE_SECONDS = 1  # a reload returns before the service has acted on it
_FUNCTIONS = data_script("runs/rollback/timer.sh")
_ANSWER = re.compile(rb"planbot-timer (kept|fired|lost) (\d*)\n(.*)", re.DOTALL)


@dataclass(frozen=True)
class Verdict:
    fired: bool
    clean: bool  # all that it tried went well
    log: str


async def arm(action: Action, entry: Entry, folder: str, rescue: Rescue) -> Entry | None:
    """None if it is armed, or else the entry as failed."""
    config, host = action.env.config, action.env.inventory.get(entry.task.host)
    seconds, sudo = config.limits.rollback_seconds, config.hosts[host.name].sudo
    reboot_seconds = entry.task.seconds if entry.task.kind is Kind.REBOOT else 0
    try:
        if rescue.empty:
            raise Problem("runs.no_way_back")
        await start(host, entry.timer, folder, rescue, config.secrets, seconds, sudo, reboot_seconds)
    except Problem as problem:
        unarmed = replace(entry, tries=entry.tries - 1, unarmed=True)
        with contextlib.suppress(Problem):  # it may be ticking although the answer was lost
            await disarm(host, entry.timer)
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
    taken_back = rescue.positions if rescue else ()
    return [entry, *(replace(entries[each], progress=Progress.ROLLED_BACK) for each in taken_back)]


async def _verdict(env: Environment, entry: Entry, patient: bool) -> Verdict | None:
    """Cancel the timer after a new login. None if there was no way in.

    Tries are few, since a host may ban an address for failed logins.
    """
    period, began, host = env.config.limits.rollback_seconds, time.monotonic(), env.inventory.get(entry.task.host)
    first = min(SETTLE_SECONDS, period / 4) if entry.task.kind in (Kind.COMMAND, Kind.REBOOT) else 0
    later = (period / 4 + first, period * 3 / 4, period + 2, period * 1.5 + 4, period * 2 + 10, period * 3 + 20)
    for moment in (first, *later) if patient else (first,):
        await asyncio.sleep(began + moment - time.monotonic())
        try:
            await env.inventory.fresh_login(host.name)
        except Problem:
            continue
        for _ in range(2):  # the old connection may be the step's one casualty
            try:
                return await disarm(host, entry.timer)
            except Problem:
                await host.close()
    return None


async def start(
    host: Host,
    timer: str,
    step: str,
    rescue: Rescue,
    secrets: Mapping[str, str],
    seconds: int,
    sudo: bool,
    reboot_seconds: int = 0,
) -> None:
    """Save what the timer would restore, and start it. `timer` and `step` are folders within the run's.

    With `reboot_seconds`, the countdown waits that long for the host to go down.
    """
    paths = [await host.resolve(path) for path in rescue.paths]
    lines, env = _filled(rescue, secrets)
    commands = "".join(unlisted('"$_pb_shell"', each) + " </dev/null || failed=1\n" for each in lines)
    commands = f"(failed=0\n{commands}exit $failed)"  # they run as the account, like the plan's
    facts = f"name=planbot-timer-{_digest(timer)} seconds={seconds} reboot={reboot_seconds}"
    unit = _script(timer, f'{facts}\n{data_script("runs/rollback/unit.sh")}"$@"', step)
    ticking = _script(timer, f'take_back() {commands}\ntick {seconds} 0 "$1"', step)
    may_restore = ['[ "$(id -u)" = 0 ]'] if rescue.settings else [f"can_write {shlex.quote(path)}" for path in paths]
    otherwise = "as='sudo -n'" if sudo else "{ echo 'it needs root, and sudo is off for this host'; exit 1; }"
    detached = (
        f'{" && ".join(may_restore) or ":"} || [ "$(id -u)" = 0 ] || {otherwise}\n'
        f'(detach {shlex.quote(ticking)} sh "$as") >/dev/null'
    )
    refusal = "echo 'to outlive a reboot it needs systemd, and root or sudo for any command'; exit 1"
    work = (
        f'as=; mkdir "$t" && printf %s {shlex.quote(_restorer(paths, rescue))} >"$t/restore" || exit\n'
        'export _pb_shell="${BASH:-sh}"\n'
        f"hand_over {shlex.quote(unit)} {shlex.quote(commands)} {'sudo -n' if sudo else 'false'} ||\n"
        f"{{ {refusal if reboot_seconds else detached}; }}; wait_until_armed"
    )
    host.hold(timer)  # a logout can end a detached timer, and after the step this may be the only way in
    if not (outcome := await host.run(_script(timer, work), seconds=WATCH_SECONDS, env=env)).ok:
        raise trouble(outcome)


async def disarm(host: Host, timer: str) -> Verdict:
    """Cancel the timer, unless it has fired. Call it only after a new login, or if the step never began."""
    outcome = await host.run(_script(timer, "disarm"), seconds=2 * WATCH_SECONDS)
    if not (found := _ANSWER.search(outcome.stdout)):
        raise trouble(outcome)
    host.release(timer)
    return Verdict(found[1] == b"fired", found[2] == b"0", found[3].decode(errors="replace"))


async def is_ticking(host: Host, timer: str) -> bool:
    return (await host.run(_script(timer, "is_ticking"), seconds=WATCH_SECONDS)).ok


def _script(timer: str, work: str, step: str = "") -> str:
    return script(step, f"{_FUNCTIONS}t={shlex.quote(timer)}\n{work}")


def _filled(rescue: Rescue, secrets: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The commands with their secrets in variables, numbered apart since they share one environment."""
    commands: list[str] = []
    env: dict[str, str] = {}
    for index, (each, strictly) in enumerate(rescue.commands):
        command, own = shell_with_secrets(each, secrets)
        env |= {f"{name}_{index}": value for name, value in own.items()}
        commands.append(
            "".join(f'{name}="${name}_{index}"\n' for name in own) + (strict(command) if strictly else command)
        )
    return commands, env


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _restorer(paths: list[str], rescue: Rescue) -> str:
    """The script for restore.sh's `stand_by`. Its copies lie in the run's folder, for later timers too."""
    files = [f"{shlex.quote(path)} ../saved-{_digest(path)}" for path in paths]
    settings = {f"../saved-{_digest(each.save)}": each for each in rescue.settings}
    save = [f"save_path {file}" for file in files]
    save += [f"save_setting {copy} {shlex.quote(each.save)}" for copy, each in settings.items()]
    functions = {
        "save": [f"{line} || exit" for line in save],
        "restore_files": [f"restore_path {file} || failed=1" for file in files],
        "restore_settings": [f"{{ {each.restore}; }} <{copy} || failed=1" for copy, each in settings.items()],
    }
    definitions = [f"{name}() {{ {'; '.join(lines) or ':'}; }}" for name, lines in functions.items()]
    return "\n".join([_FUNCTIONS, data_script("runs/rollback/restore.sh"), *definitions, "stand_by"])
