"""A timer on the host that puts the way in back, unless a new login has shown that it still works.

The timer and the confirmation compete for one symbolic link, `verdict`, so exactly one of them wins.
"""

import hashlib
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.domain.package_data import data_script
from bot.hosts.commands import unlisted
from bot.hosts.host import Host
from bot.policy.commands.strict import strict
from bot.policy.secrets import shell_with_secrets
from bot.runs.detached import WATCH_SECONDS, script, trouble
from bot.runs.rollback.scope import Rescue

_FUNCTIONS = data_script("runs/rollback/timer.sh")
_ANSWER = re.compile(rb"planbot-timer (kept|fired|lost) (\d*)\n(.*)", re.DOTALL)


@dataclass(frozen=True)
class Verdict:
    fired: bool
    clean: bool  # all that it tried went well
    log: str


async def arm(
    host: Host, timer: str, step: str, rescue: Rescue, secrets: Mapping[str, str], seconds: int, sudo: bool
) -> None:
    """Save what the timer would restore, and start it. `timer` and `step` are folders within the run's."""
    paths = [await host.resolve(path) for path in rescue.paths]
    lines, env = _filled(rescue, secrets)
    commands = "".join(unlisted('"$3"', each) + " || failed=1\n" for each in lines)  # as the account, like the plan's
    ticking = _script(timer, f'tick "$@"; failed=$?\n{commands}echo $failed >"$t/exit"', step)
    may_restore = ['[ "$(id -u)" = 0 ]'] if rescue.settings else [f"can_write {shlex.quote(path)}" for path in paths]
    otherwise = "as='sudo -n'" if sudo else "{ echo 'it needs root, and sudo is off for this host'; exit 1; }"
    work = (
        f'as=; mkdir "$t" && printf %s {shlex.quote(_restorer(timer, paths, rescue))} >"$t/restore" || exit\n'
        f'{" && ".join(may_restore) or ":"} || [ "$(id -u)" = 0 ] || {otherwise}\n'
        f'(detach {shlex.quote(ticking)} sh {seconds} "$as" "${{BASH:-sh}}") >/dev/null; wait_until_armed'
    )
    if not (outcome := await host.run(_script(timer, work), seconds=WATCH_SECONDS, env=env)).ok:
        raise trouble(outcome)


async def disarm(host: Host, timer: str) -> Verdict:
    """Cancel the timer, unless it has fired. Call it only after a new login, or if the step never began."""
    outcome = await host.run(_script(timer, "disarm"), seconds=2 * WATCH_SECONDS)
    if not (found := _ANSWER.search(outcome.stdout)):
        raise trouble(outcome)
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


def _restorer(timer: str, paths: list[str], rescue: Rescue) -> str:
    """Saves, says that it is armed, and restores on the word."""

    def copy(name: str) -> str:
        return shlex.quote(str(PurePosixPath(timer).parent / f"saved-{hashlib.sha256(name.encode()).hexdigest()[:16]}"))

    save = [f"save_path {shlex.quote(path)} {copy(path)}" for path in paths]
    restore = [f"restore_path {shlex.quote(path)} {copy(path)}" for path in paths]
    for setting in rescue.settings:
        saved = copy(setting.save)
        save.append(f"[ -e {saved} ] || {{ {{ {setting.save}; }} >{saved}.new && mv {saved}.new {saved}; }}")
        restore.append(f"{{ {setting.restore}; }} <{saved}")
    lines = [_FUNCTIONS, "PATH=$PATH:/usr/sbin:/sbin failed=0", *(f"{line} || exit" for line in save)]
    lines += [": >armed", "read -r word || exit 0"]
    return "\n".join([*lines, *(f"{line} || failed=1" for line in restore), "exit $failed"])
