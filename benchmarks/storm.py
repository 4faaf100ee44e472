"""300 different alerts at once: what they cost, whether a `kill -9` loses any, and how long other chats wait.

Run as `python -m benchmarks.storm`. It needs Linux and an OpenSSH server program. Prints a Markdown table.
"""

import argparse
import asyncio
import contextlib
import re
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import aiohttp

from benchmarks.peers.lab import run
from benchmarks.peers.table import markdown
from benchmarks.stalls import PAUSE_SECONDS, Scene
from bot.bus import jobs
from bot.store import incidents
from bot.store.database import Database
from tests.fakes.alerts import Monitoring, alert, diagnosis
from tests.fakes.model import FakeModel, call
from tests.fakes.rig import plan
from tests.fakes.sshd import Sshd
from tests.fakes.telegram import FakeTelegram

ALERTS, GROUPS, MODEL_SECONDS = 300, 6, 1
CASES = {
    "unrelated": "Unrelated hosts, one request each",
    "related": f"{GROUPS} groups of hosts, one request each",
    "batch": "Unrelated hosts, one request for all",
    "killed": "Unrelated hosts, killed three times",
}


class Storm(Scene):
    """Every investigation takes the costliest way: a look over SSH, a diagnosis and a card."""

    def _answer(self, request):
        if "report_diagnosis" not in request.tool_names:
            return super()._answer(request)
        host = re.search(r'"hosts": \["(\w+)', request.messages[0].text)[1]
        step = {"text": "Trim the log.", "host": host, "command": "true", "undo": "none"}
        replies = [call("run_command", command="df", host=host), diagnosis(), plan("trim", step)]
        return replace(replies[min(len(request.texts("assistant")), 2)], delay=MODEL_SECONDS)

    def investigations(self):
        briefs = (each.messages[0].text for each in self.model.requests if "report_diagnosis" in each.tool_names)
        return len({re.search(r"\[Incident \d+, at [^.]*", brief)[0] for brief in briefs})


async def deliver(monitoring, alerts, taken):
    """As Alertmanager does: again after a 5xx or a network error, and never after a 200."""
    while True:
        with contextlib.suppress(aiohttp.ClientError):
            if await monitoring.post({"alerts": alerts}) == 200:
                return taken.extend(alerts)
        await asyncio.sleep(0.5)


async def kill_thrice(scene, taken):
    """While alerts come in, while they are investigated, and while cards go out."""
    moments = lambda: len(taken) >= ALERTS // 3, scene.investigations, lambda: any(m.buttons for m in scene.chat())
    for has_come in moments:
        await scene._wait(has_come)
        await scene.bot.kill()
        await scene.bot.start()


def look(database):
    with database.frozen_view() as tx:
        found = incidents.recent(tx, ALERTS * 2)
        return bool(jobs.waiting(tx, limit=1)), [(each, incidents.alerts_of(tx, each.id)) for each in found]


async def play(case, scene, server, monitoring):
    names = [f"node{number}" for number in range(ALERTS)]
    groups = {f"rack{rack}": names[rack::GROUPS] for rack in range(GROUPS)} if case == "related" else {}
    await scene.start(hosts=dict.fromkeys(names, server.config), groups=groups, alerts=monitoring.settings())
    alerts, taken, delays = [alert(f"Trouble{number}", name) for number, name in enumerate(names)], [], []

    async def storm():
        began, bodies = time.monotonic(), [alerts] if case == "batch" else [[each] for each in alerts]
        killing = asyncio.ensure_future(kill_thrice(scene, taken) if case == "killed" else asyncio.sleep(0))
        await asyncio.gather(*(deliver(monitoring, body, taken) for body in bodies))
        stored = time.monotonic() - began
        await killing
        with contextlib.closing(await asyncio.to_thread(Database, scene.home / "state")) as database:
            while (seen := await asyncio.to_thread(look, database))[0]:
                await asyncio.sleep(1)
        return stored, seen[1]

    work = asyncio.create_task(storm())
    while not work.done() and case != "killed":
        delays.append(await scene._greet())
        await asyncio.sleep(PAUSE_SECONDS)
    seconds, found = await work
    text, messages = scene.chat().text, len(scene.chat())
    edits = sum(len(each.versions) - 1 for each in scene.chat())
    in_digests = sum(map(int, re.findall(r"(\d+) incidents? had", text)))
    counted = in_digests >= sum(not incident.announced for incident, _ in found)
    told = (its for each, its in found if (f"(incident {each.id})" in text if each.announced else counted))
    lost = ALERTS - len({each.alert.name for its in told for each in its})
    waits = [f"{measure(delays):.2f} s" if delays else "" for measure in (statistics.median, max)]
    return [CASES[case], f"{seconds:.1f} s", *map(str, (scene.investigations(), messages, edits, lost)), *waits]


async def staged(case):
    async with FakeTelegram() as telegram, FakeModel() as model, contextlib.AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="storm-")))
        scene = Storm(home, telegram, model, Path(__file__).parents[1])
        server, monitoring = stack.enter_context(Sshd(home / "ssh")), await stack.enter_async_context(Monitoring(scene))
        stack.push_async_callback(scene.bot.kill)
        row = await play(case, scene, server, monitoring)
    print(*row, sep=", ", file=sys.stderr)
    return row


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.storm", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    head = [f"{ALERTS} alerts", "All stored after", "Investigations", "Messages", "Edits", "Lost"]
    rows = [run(staged(case)) for case in parser.parse_args().cases]
    print(markdown([*head, "Other chats, median", "Longest"], rows))


if __name__ == "__main__":
    main()
