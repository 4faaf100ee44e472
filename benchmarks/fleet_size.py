"""What the bot's own work on a rollout costs for 50 hosts and for 500, in CPU time. No host is contacted.

Run as `python -m benchmarks.fleet_size`. The executor, journal and reports are the real ones; the steps are instant.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from benchmarks.peers.table import markdown
from bot.i18n.texts import ENGLISH
from bot.plans.findings import lint
from bot.plans.format.plan import Check, Plan, Step, Write
from bot.plans.format.render import render
from bot.runs import preflight
from bot.runs.actions.kinds import ACTIONS
from bot.runs.card import card
from bot.runs.run import Progress
from tests.runs.rig import Rig, sh

SIZES, STEPS = (50, 500), 20


def rollout(waves, mark):
    """Every command differs from host to host and from round to round, so no cache helps."""
    steps = [sh(f"pool drain {{{{host:name}}}} {mark}", "web", via="lb", undo="pool enable {{host:name}}", waves=waves)]
    for number in range(STEPS - 1):
        command = sh(f"install -m 640 /tmp/{mark}-{number} {{{{host:dir}}}}/{number}", "web", no_undo=True)
        steps.append(command if number % 3 else Step("Write.", "web", Write(f"{{{{host:dir}}}}/{number}", "a\n" * 20)))
    return Plan("Roll out", "Why.", tuple(steps), (Check("Up.", "web", "test -d {{host:dir}}"),))


async def instantly(self, entry):
    return replace(entry, progress=Progress.DONE)


async def nothing(*arguments):
    return {}


async def measure(folder, size, waves, mark):
    names = [f"web{number}" for number in range(size)]
    hosts = {name: {"address": "192.0.2.1", "vars": {"dir": f"/srv/{name}"}} for name in (*names, "lb")}
    async with Rig(folder, hosts=hosts, groups={"web": names}) as rig:
        plan, marks = rollout(waves, mark), [time.process_time()]
        text = render(plan, workspace=folder)
        lint(plan, {*hosts, "web"}, ())
        spec = rig.runs.compile("plan", text, plan)
        marks.append(time.process_time())
        card(spec, ENGLISH, 1, "plan.md")
        marks.append(time.process_time())
        rig.runs.remember_files = nothing
        await rig.file(*plan.steps, checks=plan.checks)
        await rig.approve()
        spec, began = await rig.spec(), time.process_time()
        await rig.do(rig.runs.start, rig.actor(), spec)
        while not rig.inbox:
            await asyncio.sleep(0.05)
        ran = time.process_time() - began
        assert rig.told("run_ended")[0]["state"] == "done"
    return marks[1] - marks[0], marks[2] - marks[1], ran


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--waves", default="1,25%")
    arguments, found = parser.parse_args(), {size: [] for size in SIZES}
    for action in ACTIONS.values():
        patch.object(action, "start", instantly).start()
    patch.object(preflight, "_reach_hosts", nothing).start()
    patch("bot.runs.drift.remember", nothing).start()
    for mark, size in enumerate([5, *SIZES * arguments.rounds]):  # the first loads the libraries
        with tempfile.TemporaryDirectory() as name:
            found.get(size, []).append(asyncio.run(measure(Path(name), size, arguments.waves, mark)))
    small, large = ([statistics.median(part) for part in zip(*found[size], strict=True)] for size in SIZES)
    parts = zip(
        ("Planning", "Card", "Scheduling and journal", "Together"),
        (*small, sum(small)),
        (*large, sum(large)),
        strict=True,
    )
    rows = [[name, f"{few:.3f} s", f"{many:.3f} s", f"{many / few:.1f}"] for name, few, many in parts]
    print(markdown([f"CPU for {STEPS} steps and a check", *(f"{size} hosts" for size in SIZES), "Ratio"], rows))


if __name__ == "__main__":
    main()
