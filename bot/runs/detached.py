"""A command that runs on a host by itself, whatever happens to the connection or the bot.

It reports in a folder of its own. Making that folder is the claim to run, so it can start only once, and whoever
makes the folder first instead knows that it never started and never will.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from bot.domain.problem import Problem
from bot.hosts.commands import RUN_SCRIPT, SCRIPT
from bot.hosts.host import Host, Outcome
from bot.runs.run import Progress

TAIL_BYTES = 16_000
WATCH_SECONDS = 20  # a connection that has gone silent is noticed within about this long
_COMMAND = "_pb_command"  # a variable of its own, so that no quoting counts towards the limit on its length

# A process id alone could be someone else's after a reboot, and a zombie answers `kill -0`. So the supervisor's
# arguments hold the random end of its folder's path.
RUNNING = """
running() {
  { [ ! -s "$d/exit" ] || [ -e "$d/copier" ]; } && read -r pid group <"$d/pid" &&
    if [ -d /proc/self ]; then grep -qF -- "${d##*planbot-run.}" "/proc/$pid/cmdline"
    else ps -ww -o args= -p "$pid" | grep -qF -- "${d##*planbot-run.}"; fi
} 2>/dev/null
seal() { [ ! -d "$d" ] && mkdir "$d" 2>/dev/null && : >"$d/sealed"; }
"""

# The process is orphaned by killing its parent, since `&` would make all below it ignore INT and QUIT. Without
# setsid, job control gives it a group of its own.
DETACH = """
detach() {
  if command -v setsid >/dev/null; then sh -c 'setsid "$@" >&3 3>&- | kill -9 $$' sh "$@" 3>&1; else set -m; "$@" & fi
} </dev/null 2>/dev/null
"""

_END = """
signal() { [ ! -e "$d/sudo" ] || sudo -n sh -c "kill -$1 -$group"; kill "-$1" "-$group"; } >/dev/null 2>&1
end() {
  signal TERM
  for _ in 1 2 3 4 5; do sleep 1; [ ! -s "$d/exit" ] || break; done
  signal KILL
}
"""

# Copies the output to a file, in pieces of at most 2 MB, and cuts out the file's middle whenever it is over 1 MB.
# What a service writes after the step has ended is read and dropped, so it neither dies nor fills the disk.
_KEEP = """
keep() {
  trap '' TERM; exec >/dev/null; size=0
  until [ -e "$d/enough" ]; do
    dd bs=65536 count=32 <&3 >>"$d/output" & echo $! >"$d/copier"
    wait $! && last=$size && size=$(wc -c <"$d/output") && [ $size -gt $last ] || break
    [ $size -gt 1000000 ] || continue
    { head -c 100000 "$d/output"; printf '\\n[... output cut ...]\\n'; tail -c 100000 "$d/output"; } >"$d/cut"
    mv "$d/cut" "$d/output" && size=$(wc -c <"$d/output") || break
  done
  rm -f "$d/copier"; cd /; exec cat <&3
}
"""

_SUPERVISE = f"""
group=$$ text=${_COMMAND}; unset {_COMMAND}
mkdir "$d" || exit
case $text in *sudo*) : >"$d/sudo";; esac
: >"$d/copier"; echo "$$ $$" >"$d/pid"
{_END}{_KEEP}
trap : TERM
{{ sleep "$1" >/dev/null & echo $!; wait $! || exit; trap '' TERM; : >"$d/timed_out"; end; }} | {{
  trap : TERM; read -r timer
  {{ trap : TERM; {SCRIPT}=$text "$2" -c '{RUN_SCRIPT}' </dev/null 2>&1; echo $? >"$d/exit"; }} |
    {{ exec 3<&0; keep & }}
  kill $timer
  for pause in 0.005 0.01 0.02 0.05 0.1 0.3 1; do sleep $pause; [ -e "$d/copier" ] || exit; done
  : >"$d/enough"; read -r copier <"$d/copier" && kill -9 "$copier"
}}
"""

_REPORT = f"""
code=
if running; then state=running
elif [ -e "$d/timed_out" ]; then state=timed_out
elif [ -e "$d/stopped" ]; then state=stopped
elif [ -s "$d/exit" ]; then state=done; read -r code <"$d/exit"
elif [ -e "$d/sealed" ]; then state=waiting
else state=unknown; fi
echo "planbot-step $state $code"
[ ! -s "$d/output" ] || tail -c {TAIL_BYTES} "$d/output"
"""
_SETTLE = 'seal || [ ! -d "$d" ] || [ -s "$d/pid" ] || [ -e "$d/sealed" ] || sleep 1\n'
_ANSWER = re.compile(rb"planbot-step (\w+) (\d*)\n(.*)", re.DOTALL)


@dataclass(frozen=True)
class Sighting:
    progress: Progress
    exit_code: int | None = None
    output: str = ""


async def make_folder(host: Host, parent: str, known: str) -> str:
    """A private folder for one run, in a place that outlives a reboot. `known` is used if it is still there."""
    tries = [f'{{ [ -O {shlex.quote(known)} ] && printf "%s\\n" {shlex.quote(known)}; }}']
    tries += [f"mktemp -d {place}/planbot-run.XXXXXXXXXX" for place in (shlex.quote(parent), '"$HOME"', "/tmp")]
    outcome = await host.run(f"echo; {' || '.join(tries)}", seconds=WATCH_SECONDS)
    if not outcome.ok:
        raise trouble(outcome)
    return outcome.stdout.decode().splitlines()[-1]


async def remove_folder(host: Host, folder: str) -> None:
    await host.run(f"rm -rf -- {shlex.quote(folder)}", seconds=WATCH_SECONDS)


async def start(host: Host, folder: str, command: str, env: Mapping[str, str], seconds: int) -> Sighting:
    """Start the command and watch it for a while. A short one takes a single round trip."""
    # The substitution ends when the supervisor does, which is no child of this shell and so outlives it.
    supervisor = shlex.quote(f"d={shlex.quote(folder)}{_SUPERVISE}")
    words = f'''sh -c '{RUN_SCRIPT}' "${{d##*planbot-run.}}" {seconds} "${{BASH:-sh}}"'''
    script = _script(folder, f'{DETACH}: "$(export {SCRIPT}={supervisor}; detach {words})"\nseal\n')
    outcome = await host.run(script, seconds=WATCH_SECONDS, env={**env, _COMMAND: command})
    return Sighting(Progress.RUNNING) if outcome.exit_code is None else _sighting(outcome)


async def look(host: Host, folder: str, wait: int = 0) -> Sighting:
    """How the command is doing, after up to `wait` seconds for it to end. One that has not started now never will."""
    watch = f"left={wait}; while [ $left -gt 0 ] && running; do sleep 1; left=$((left - 1)); done\n"
    return _sighting(await host.run(_script(folder, _SETTLE + watch), seconds=wait + WATCH_SECONDS))


async def stop(host: Host, folder: str) -> Sighting:
    script = _script(folder, f'{_SETTLE}{_END}if running; then : >"$d/stopped"; end; rm -f "$d/copier"; fi\n')
    return _sighting(await host.run(script, seconds=WATCH_SECONDS))


def trouble(outcome: Outcome) -> Problem:
    if outcome.exit_code is None:
        return Problem("runs.host_silent")
    return Problem("runs.host_said", reason=outcome.text.strip()[-300:] or outcome.exit_code)


def _script(folder: str, work: str) -> str:
    return f"d={shlex.quote(folder)}{RUNNING}{work}{_REPORT}"


def _sighting(outcome: Outcome) -> Sighting:
    if not (found := _ANSWER.search(outcome.stdout)):
        raise trouble(outcome)
    progress, code = Progress(found[1].decode()), int(found[2]) if found[2] else None
    return Sighting(Progress.FAILED if code else progress, code, found[3].decode(errors="replace"))
