"""A timer on the host that puts the way in back, unless a new login has shown that it still works.

The timer and the confirmation compete for one symbolic link, `verdict`, so exactly one of them wins.
"""

import hashlib
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.hosts.host import Host
from bot.policy.commands.strict import strict
from bot.policy.secrets import shell_with_secrets
from bot.runs.detached import DETACH, RUNNING, WATCH_SECONDS, trouble
from bot.runs.rollback.scope import Rescue

# The countdown waits for the step, whose own deadline bounds it. The part that restores files starts with the rights
# that it needs, because the step may take those away. Commands run as the account, as the plan's do.
_TIMER = f"""
t=$1 d=$2
{RUNNING}
countdown() {{
  left=$1
  while [ "$left" -gt 0 ]; do
    sleep 1
    [ -d "$t" ] && [ ! -L "$t/verdict" ] || return
    if running; then left=$1; else left=$((left - 1)); fi
  done
  ln -s fired "$t/verdict" && {{ seal; echo go; }}
}}
exec >"$t/log" 2>&1
countdown "$3" | {{ $4 sh -c "$5"; echo $? >"$t/files"; }}
[ "$(readlink "$t/verdict")" = fired ] || exit
read -r files <"$t/files"
"$6" -c "$7"
echo $(($? + files)) >"$t/exit"
"""

_WAIT_UNTIL_ARMED = """
until [ -e "$t/armed" ] || [ -s "$t/files" ]; do sleep 0.05 2>/dev/null || sleep 1; done
[ -e "$t/armed" ] || { ln -s kept "$t/verdict"; cat "$t/log"; exit 1; }
"""

_VERDICT = """
mkdir "$t" 2>/dev/null  # so that it can't be armed late
[ -d "$t" ] || { echo "planbot-timer lost "; exit; }
ln -s kept "$t/verdict" 2>/dev/null
verdict=$(readlink "$t/verdict") left=15
while [ "$verdict" = fired ] && [ ! -s "$t/exit" ] && [ $left -gt 0 ]; do sleep 1; left=$((left - 1)); done
echo "planbot-timer $verdict $(cat "$t/exit" 2>/dev/null)"
tail -c 16000 "$t/log" 2>/dev/null
"""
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
    filled = "\n".join(f'"${{BASH:-sh}}" -c {shlex.quote(each)} || failed=1' for each in lines)
    can_write = ['[ "$(id -u)" = 0 ]'] if rescue.settings else []
    for path in paths:
        file, parent = shlex.quote(path), shlex.quote(str(PurePosixPath(path).parent))
        can_write.append(f"{{ [ -w {file} ] || {{ [ ! -e {file} ] && [ -w {parent} ]; }}; }}")
    keeper, commands = _keeper(timer, paths, rescue), f"failed=0\n{filled}\nexit $failed"
    words = f'{shlex.join([step, str(seconds)])} "$as" {shlex.quote(keeper)} "${{BASH:-sh}}" {shlex.quote(commands)}'
    otherwise = "as='sudo -n'" if sudo else "{ echo 'it needs root, and sudo is off for this host'; exit 1; }"
    script = (
        f't={shlex.quote(timer)} as=\nmkdir "$t" || exit\n'
        f'{" && ".join(can_write) or ":"} || [ "$(id -u)" = 0 ] || {otherwise}\n'
        f'{DETACH}(detach sh -c {shlex.quote(_TIMER)} planbot "$t" {words}) >/dev/null{_WAIT_UNTIL_ARMED}'
    )
    if not (outcome := await host.run(script, seconds=WATCH_SECONDS, env=env)).ok:
        raise trouble(outcome)


async def disarm(host: Host, timer: str) -> Verdict:
    """Cancel the timer, unless it has fired. Call it only after a new login, or if the step never began."""
    outcome = await host.run(f"t={shlex.quote(timer)}{_VERDICT}", seconds=2 * WATCH_SECONDS)
    if not (found := _ANSWER.search(outcome.stdout)):
        raise trouble(outcome)
    return Verdict(found[1] == b"fired", found[2] == b"0", found[3].decode(errors="replace"))


async def is_ticking(host: Host, timer: str) -> bool:
    test = f't={shlex.quote(timer)}; [ -e "$t/armed" ] && [ ! -s "$t/files" ]'
    return (await host.run(test, seconds=WATCH_SECONDS)).ok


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


def _keeper(timer: str, paths: list[str], rescue: Rescue) -> str:
    """Saves, says that it is armed, and restores on the word. The run's first copy of each thing is the one kept."""

    def copy(name: str) -> str:
        return shlex.quote(str(PurePosixPath(timer).parent / f"saved-{hashlib.sha256(name.encode()).hexdigest()[:16]}"))

    save, restore = [], []
    for path in paths:
        file, saved = shlex.quote(path), copy(path)
        save.append(
            f"[ -e {saved} ] || [ -e {saved}.absent ] || [ -d {file} ] ||"
            f" if [ -e {file} ]; then cp -p {file} {saved}.new && mv {saved}.new {saved}; else : >{saved}.absent; fi"
        )
        save.append(
            f"[ ! -d {file} ] || [ -s {saved}.mode ] ||"
            f" {{ stat -c '%a %u:%g' {file} 2>/dev/null || stat -f '%Lp %u:%g' {file}; }} >{saved}.mode"
        )
        restore.append(
            f"if [ -e {saved} ]; then cp -pf {saved} {file}; elif [ -e {saved}.absent ]; then rm -f {file};"
            f' else read -r mode owner <{saved}.mode && chmod "$mode" {file} && chown "$owner" {file}; fi'
        )
    for setting in rescue.settings:
        saved = copy(setting.save)
        save.append(f"[ -e {saved} ] || {{ {{ {setting.save}; }} >{saved}.new && mv {saved}.new {saved}; }}")
        restore.append(f"{{ {setting.restore}; }} <{saved}")
    lines = ["PATH=$PATH:/usr/sbin:/sbin failed=0", *(f"{line} || exit" for line in save)]
    lines += [f": >{shlex.quote(timer)}/armed", "read -r word || exit 0"]
    return "\n".join([*lines, *(f"{line} || failed=1" for line in restore), "exit $failed"])
