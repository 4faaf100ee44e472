"""A command that runs on a host by itself, whatever happens to the connection or the bot.

It reports in a folder of its own. Making that folder is the claim to run, so it can start only once, and whoever
makes the folder first instead knows that it never started and never will.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from bot.domain.package_data import data_script
from bot.domain.problem import Problem
from bot.hosts.commands import Outcome
from bot.hosts.host import Host
from bot.runs.run import Progress

WATCH_SECONDS = 20  # a connection that has gone silent is noticed within about this long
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
    outcome = await host.run(f"echo; {' || '.join(tries)}", seconds=WATCH_SECONDS, own=True)
    if not outcome.ok:
        raise trouble(outcome)
    return outcome.stdout.decode().splitlines()[-1]


async def remove_folder(host: Host, folder: str) -> None:
    await host.run(f"rm -rf -- {shlex.quote(folder)}", seconds=WATCH_SECONDS, own=True)


async def start(host: Host, folder: str, command: str, env: Mapping[str, str], seconds: int) -> Sighting:
    """Start the command and watch it for a while. A short one takes a single round trip."""
    supervisor = shlex.quote(script(folder, 'supervise "$@"'))
    # The command has a variable of its own, so that no quoting counts towards the limit on its length.
    launch, variables = script(folder, f"start_step {supervisor} {seconds}; report"), {**env, "_pb_command": command}
    outcome = await host.run(launch, seconds=WATCH_SECONDS, env=variables, own=True)
    return Sighting(Progress.RUNNING) if outcome.exit_code is None else _sighting(outcome)


async def look(host: Host, folder: str, wait: int = 0) -> Sighting:
    """How the command is doing, after up to `wait` seconds for it to end. One that has not started now never will."""
    watch = script(folder, f"watch_step {wait}; report")
    return _sighting(await host.run(watch, seconds=wait + WATCH_SECONDS, own=True))


async def stop(host: Host, folder: str) -> Sighting:
    return _sighting(await host.run(script(folder, "stop_step; report"), seconds=WATCH_SECONDS, own=True))


def trouble(outcome: Outcome) -> Problem:
    if outcome.exit_code is None:
        return Problem("runs.host_silent")
    return Problem("runs.host_said", reason=outcome.text.strip()[-300:] or outcome.exit_code)


def script(folder: str, work: str) -> str:
    return f"{data_script('hosts/family.sh', 'runs/detached.sh')}d={shlex.quote(folder)}\n{work}"


def _sighting(outcome: Outcome) -> Sighting:
    if not (found := _ANSWER.search(outcome.stdout)):
        raise trouble(outcome)
    progress, code = Progress(found[1].decode()), int(found[2]) if found[2] else None
    return Sighting(Progress.FAILED if code else progress, code, found[3].decode(errors="replace"))
