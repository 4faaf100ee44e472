"""How long other chats wait while one does heavy work. Prints a Markdown table.

Run as `python -m benchmarks.stalls`. It needs Linux and an OpenSSH server program.
"""

import argparse
import asyncio
import contextlib
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers.lab import run
from benchmarks.peers.process import Process
from benchmarks.peers.table import markdown
from bot.plans.format.plan import Check, Command, Plan, Step
from bot.plans.format.render import render
from tests.fakes.model import FakeModel, call
from tests.fakes.rig import ALWAYS, Rig, plan
from tests.fakes.sshd import Sshd
from tests.fakes.telegram import FakeTelegram
from tests.fakes.waiting import until

PLANS, WRITES, STEPS, HOSTS = 1000, 10, 200, 300
LINES_PER_STEP = 40  # about 4 kB
PAUSE_SECONDS = 0.1
PATIENCE_SECONDS = 600
MESSAGES_PER_CHAT = 20  # so that a growing history is not what is measured
# It runs in the checkout that is measured, whose tables may be older than ours.
SEED = """
import pathlib, sys
from bot.plans import ledger
from bot.store.database import Database

def seed(tx):
    for file in pathlib.Path("workspace/plans").iterdir():
        ledger.record(tx, file.stem, file.read_text(), file.stem, author="telegram:2", conversation="telegram:2")

Database(pathlib.Path("state")).blocking(seed)
"""


class Scene(Rig):
    """The bot is a process of its own here. Chat 1 does the heavy work."""

    def __init__(self, home, telegram, model, checkout):
        super().__init__(home, telegram, model)
        self.rows, self._numbers = [], itertools.count()
        command = [sys.executable, "-c", "from bot.cli.main import main; main()", "run", "--config", "config.yaml"]
        self.bot = Process(command, home, {"PYTHONPATH": str(checkout)})

    def _answer(self, request):
        return "Hello." if request.last_user.endswith("Hello?") else super()._answer(request)

    async def start(self, **settings):
        telegram = self.telegram.config(allow=[1, "*"])
        self.configure(telegram=telegram, language="en", permissions=ALWAYS, **settings)
        await self.bot.start()
        await self._wait(lambda: self.telegram.listening)
        await self._greet()

    def save(self, slug, commands):
        steps = tuple(Step("Do it.", action=Command(command), undo="true") for command in commands)
        text = render(Plan(slug, "It was asked for.", steps, (Check("Look.", "", "true"),)), workspace=self.workspace)
        (self.workspace / "plans").mkdir(exist_ok=True)
        (self.workspace / f"plans/{slug}.md").write_text(text)

    async def measure(self, label, text, replies, wanted):
        """Say `text` in chat 1, and greet the bot in other chats until chat 1 shows `wanted` as text or a button."""
        self.replies[:], before, began = replies, len(self.chat()), time.monotonic()
        self.telegram.say(text)

        async def heavy():
            await self._wait(
                lambda: any(
                    wanted in [each.text, *each.buttons] or wanted in each.text for each in self.chat()[before:]
                )
            )
            return time.monotonic() - began

        work, delays = asyncio.create_task(heavy()), []
        while not work.done():
            delays.append(await self._greet())
            await asyncio.sleep(PAUSE_SECONDS)
        figures = work.result(), statistics.median(delays), max(delays)
        self.rows.append([label, *(f"{seconds:.2f} s" for seconds in figures), str(len(delays))])
        print(*self.rows[-1], sep=", ", file=sys.stderr)

    async def _greet(self):
        earlier_chats, earlier = divmod(next(self._numbers), MESSAGES_PER_CHAT)
        chat, began = 1000 + earlier_chats, time.monotonic()
        self.telegram.say("Hello?", chat=chat)
        await self._wait(lambda: self.chat(chat).text.count("Hello.") > earlier)
        return time.monotonic() - began

    async def _wait(self, condition):
        def account():
            return f"{self.chat().text[-2000:]}\n{self.bot.log.read_text()[-2000:]}"

        await until(lambda: condition() or self.bot.ended.done(), PATIENCE_SECONDS, account)
        if self.bot.ended.done():
            sys.exit(f"The bot ended.\n{account()}")


def long_steps(scene, name):
    """Each line is different, so that no cache serves one step from another."""
    return [
        "\n".join(
            f'test -d {scene.server} && echo "option_{line} = {name} {step}" >> {scene.server}/{name}-{step}.conf'
            for line in range(LINES_PER_STEP)
        )
        for step in range(STEPS)
    ]


async def writes(scene):
    for number in range(PLANS):
        unit = f"app{number}"
        commands = [f"cp /etc/{unit}.conf /etc/{unit}.bak", f"sed -i s/80/81/ /etc/{unit}.conf", f"{unit} --reload"]
        scene.save(f"move-{unit}", commands)
    seeding = [sys.executable, "-c", SEED]
    await asyncio.to_thread(subprocess.run, seeding, cwd=scene.home, env=scene.bot.environment, check=True)
    await scene.start()
    calls = [call("write_file", path=f"note-{number}.txt", content="A note.") for number in range(WRITES + 1)]
    await scene.measure(
        f"The first write, with {PLANS:,} waiting plans", "Write a note.", [calls[0], "Noted."], "Noted."
    )
    await scene.measure(f"{WRITES} more writes", "Write more notes.", [*calls[1:], "Noted."], "Noted.")
    assert len(list(scene.workspace.glob("note-*"))) == len(calls), scene.last_results


async def filed(scene):
    await scene.start()
    steps = [{"text": "Do it.", "command": command, "undo": "true"} for command in long_steps(scene, "filed")]
    await scene.measure(
        f"The model files {STEPS} long steps", "/plan set the options", [plan("filed", *steps)], "Run now"
    )


async def written(scene):
    scene.save("written", long_steps(scene, "written"))
    await scene.start()
    await scene.measure(f"`/execute` shows {STEPS} hand-written ones", "/execute written", [], "Run now")
    await scene.measure("They are approved and run", "/execute written", [], "Approved by")
    assert len(list(scene.server.iterdir())) == STEPS, scene.chat().text


async def hosts(scene):
    with Sshd(scene.home / "ssh") as server:
        await scene.start(hosts={f"web{number}": server.config for number in range(HOSTS)})
        await scene.measure(f"`/hosts` with {HOSTS} hosts", "/hosts", [], "this machine")


async def play(case, checkout):
    async with FakeTelegram() as telegram, FakeModel() as model, contextlib.AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stalls-")))
        scene = Scene(home, telegram, model, checkout)
        stack.push_async_callback(scene.bot.kill)
        await case(scene)
    return scene.rows


def main():
    cases = {case.__name__: case for case in (writes, filed, written, hosts)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stalls", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[1], help="another version to measure")
    options = parser.parse_args()
    if not (options.checkout / "bot/cli/main.py").is_file():
        parser.error(f"{options.checkout} is not a checkout of planbot")
    rows = [row for name in options.cases for row in run(play(cases[name], options.checkout.resolve()))]
    print(markdown(["In one chat", "It takes", "Others wait, median", "Worst", "Messages"], rows))


if __name__ == "__main__":
    main()
