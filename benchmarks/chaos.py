"""Two real `planbot run` processes under faults: `python -m benchmarks.chaos --seed 1 --database postgres`."""

import argparse
import asyncio
import contextlib
import itertools
import json
import math
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from sqlalchemy import select

from bot.bus import jobs
from bot.runs import journal
from bot.store import audit
from bot.store.database import Database
from bot.store.tables import runs
from bot.store.transcripts import messages as transcripts
from tests.fakes.model import FakeModel, Reply, call
from tests.fakes.postgres import Postgres
from tests.fakes.rig import plan
from tests.fakes.slack import FakeSlack
from tests.fakes.sshd import Sshd
from tests.fakes.telegram import FakeTelegram
from tests.fakes.waiting import until

RUN = [sys.executable, "-c", "from bot.cli.main import main; main()", "run", "--config"]
LOOKING_SECONDS = 1.5  # how long a person may take to notice a message
MESSAGES_PER_RESTART = 200  # Postgres needs seconds to recover, and should mostly be up
KINDS = {"chat": 82, "delegate": 8, "approve": 5, "decline": 5}
REFUSALS = ("no, don't run it", "approved, but don't run it today", "what does step 2 do?", "yes, but only step 1")


def every_run(tx):
    return [journal.get(tx, row.id) for row in tx.execute(runs.select()).all()]


class Chaos:
    def __init__(self, seed, home, telegram, slack, model, sshd, postgres, patience):
        self.dice, self.seed, self.home, self.patience = random.Random(seed), seed, home, patience
        self.telegram, self.slack, self.sshd, self.postgres = telegram, slack, sshd, postgres
        self.workers, self.kills, self.model_faults = [], [], []
        self.faults, self.approved, self.unanswered, self.first_seen = Counter(), set(), [], {}
        self.sent, self.apologies, self.chats, self.url = 0, 0, [], postgres.new_database() if postgres else ""
        self.restart, model.script = None, self.think
        settings = {"workspace": "workspace", "state_dir": "state", "database": self.url, "language": "en"}
        settings |= {"telegram": telegram.config(allow="*"), "slack": slack.config(allow="*")}
        settings |= {"model": model.config(timeout_seconds=3), "hosts": {"web1": sshd.config}}
        (home / "config.yaml").write_text(json.dumps(settings))

    def start_worker(self):
        with (self.home / "log").open("a") as log:
            self.workers.append(subprocess.Popen([*RUN, self.home / "config.yaml"], stderr=log))

    def think(self, request):
        if self.model_faults:
            return self.model_faults.pop()
        if not request.tool_names:
            return "run"  # a judge on the dangerous side
        if "ask_user" not in request.tool_names:
            return "Found it."  # a subagent
        # Reports arrive when they will, so everything said since the last reply is answered.
        news = list(itertools.takewhile(lambda said: said.role != "assistant" or not said.text, request.messages[::-1]))
        heard = "\n".join(said.text for said in news[::-1] if said.role == "user")
        kind, number = (re.findall(r"(chat|delegate|draft)-(\d+)", heard) or [("", "")])[-1]
        since = itertools.takewhile(lambda said: said.role != "user" or f"{kind}-{number}" not in said.text, news)
        acted = any(said.role == "tool" for said in since)
        if kind == "delegate" and not acted:
            return call("spawn_subagent", task=f"errand-{number}")
        if kind == "draft" and not acted:
            steps = [f"echo x >> {self.sshd.home}/step-{number}-{step}; sleep 0.2" for step in (1, 2)]
            return plan(f"p{number}", *({"text": "Count.", "command": each, "host": "web1"} for each in steps))
        return " ".join(f"answer-{each}." for each in re.findall(r"(?:chat|errand)-(\d+)", heard)) or "Very well."

    def shown(self, chat):
        messages = (self.slack if isinstance(chat, str) else self.telegram).messages(chat)
        for message in messages:
            self.first_seen.setdefault(id(message), time.monotonic())
        return messages

    async def exchange(self, chat, action, wanted):
        """Act, and wait for the wanted answer. Being told that the model failed is an answer too."""
        before, self.sent = len(self.shown(chat)), self.sent + 1

        def answer():
            new = self.shown(chat)[before:]
            return next((each for each in new if wanted(each) or re.search(r"\bmodel(?! cost)\b", each.text)), None)

        await action()
        try:
            found = await until(answer, self.patience)
        except AssertionError:
            self.unanswered.append((chat, [each.text[:150] for each in self.shown(chat)[before - 1 :]]))
            return None
        self.apologies += not wanted(found)
        return found if wanted(found) else None

    async def say(self, chat, text, wanted):
        async def action():
            if isinstance(chat, int):
                return self.telegram.say(text, chat=chat)
            event = self.slack.message(text, chat=chat, user=f"U{chat}")
            while not await self.slack.event(event):
                await asyncio.sleep(0.2)
            return None

        return await self.exchange(chat, action, wanted)

    async def person(self, chat, numbers, total):
        self.chats.append(chat)
        while self.sent < total:
            number = next(numbers)
            dice = random.Random(f"{self.seed}:{number}")
            kind = list(KINDS)[number] if number < len(KINDS) else dice.choices(list(KINDS), KINDS.values())[0]
            if kind in ("chat", "delegate"):
                await self.say(chat, f"{kind}-{number}", lambda shown, n=number: f"answer-{n}." in shown.text)
            else:
                await self.planning(chat, number, kind == "approve", dice)
            await asyncio.sleep(dice.random())

    async def planning(self, chat, number, approve, dice):
        def is_card(shown):
            return "Run now" in shown.buttons and f"step-{number}-" in shown.text

        if await self.say(chat, f"first plan draft-{number}", is_card):
            self.approved |= {f"p{number}"} if approve else set()
            await self.say(chat, f"execute the plan p{number}" if approve else dice.choice(REFUSALS), bool)

    async def wreak(self):
        faults = ["kill", "ssh", "telegram", "slack", "model"] + ["postgres"] * bool(self.postgres)
        while True:
            for fault in self.dice.sample(faults, len(faults)):
                await asyncio.sleep(self.dice.uniform(0.2, 1.5))
                await getattr(self, f"break_{fault}")()

    async def break_kill(self):
        if (self.home / "log").read_text().count("Ready") < len(self.kills) + 2:  # the last one is still starting
            return
        victim = self.workers.pop(self.dice.randrange(len(self.workers)))
        victim.kill()
        victim.wait()
        self.kills.append(time.monotonic())
        self.start_worker()

    async def break_postgres(self):
        if self.sent < self.faults["postgres"] * MESSAGES_PER_RESTART:
            return
        self.faults["postgres"] += 1
        self.restart = asyncio.ensure_future(asyncio.to_thread(lambda: (self.postgres.stop(), self.postgres.start())))
        await asyncio.shield(self.restart)

    async def break_ssh(self):
        self.faults["ssh"] += 1
        await asyncio.to_thread(self.sshd.drop_connections)

    async def break_telegram(self):
        method, fault = self.dice.choice(["sendMessage", "sendMessage", "getUpdates"]), self.dice.randrange(4)
        if self.telegram._faults[method]:  # piled up, faults would make one endless outage
            return
        self.faults["telegram"] += 1
        if fault == 0:
            self.telegram.fail(method, 429, retry_after=1)
        elif fault == 1:
            self.telegram.fail(method, 502, times=2)
        elif fault == 2 or self.patience < 60 or self.faults["silence"]:  # it takes up to 45 s to notice
            self.telegram.garbage(method)
        else:
            self.faults["silence"] += 1
            self.telegram.hang(method)

    async def break_slack(self):
        if not self.slack._failures["chat.postMessage"]:
            self.faults["slack"] += 1
            self.slack.fail("chat.postMessage", self.dice.choice([429, 503, 200]))

    async def break_model(self):
        self.faults["model"] += 1
        faults = [Reply(status=429), Reply(status=503), Reply(garbage=True), Reply(""), Reply("x", breaks="stall")]
        self.model_faults = self.dice.sample(faults, 2)

    def keep_workers_up(self):
        """As a service manager would: a worker that starts while Postgres is down exits."""
        for worker in [each for each in self.workers if each.poll() is not None]:
            self.workers.remove(worker)
            self.faults["exits"] += 1
            self.start_worker()

    async def play(self, total):
        self.start_worker(), self.start_worker()
        await until(lambda: (self.home / "log").read_text().count("Ready") == 2, 90, (self.home / "log").read_text)
        numbers, began = itertools.count(), time.monotonic()
        chats = [f"D{n}" if n % 5 == 0 else n for n in range(1, min(max(total // 5, 5), 50) + 1)]
        havoc = asyncio.create_task(self.wreak())
        people = asyncio.gather(*(self.person(chat, numbers, total) for chat in chats))
        while not people.done() and (self.sent < total or not self.kills):
            await asyncio.sleep(0.2)
            self.keep_workers_up()
        havoc.cancel()
        if self.restart:
            await self.restart
        await people
        with contextlib.closing(Database(self.home / "state", self.url)) as database:
            deadline = time.monotonic() + self.patience
            while (left := await database.do(jobs.waiting)) and time.monotonic() < deadline:
                await asyncio.sleep(0.2)
            ended, log = await database.do(every_run), await database.do(audit.entries, limit=10**6)
            said = await database.do(
                lambda tx: Counter(each.get("text") for each in tx.scalars(select(transcripts.c.body)))
            )
        return self.verdict(left, ended, log, said) | {"seconds": round(time.monotonic() - began)}

    def repeats(self, said):
        """Replies shown more often than the model gave them, each with the seconds from a copy to the kill after it."""
        copies, found = {}, []
        for message in (each for chat in self.chats for each in self.shown(chat) if "answer-" in each.text):
            copies.setdefault(message.text, []).append(self.first_seen[id(message)])
        for text, moments in copies.items():
            gaps = [
                min((kill - first for kill in self.kills if first - LOOKING_SECONDS < kill < second), default=math.inf)
                for first, second in itertools.pairwise(moments)
            ]
            found += [(text, gap) for gap in sorted(gaps)[: max(len(moments) - said[text], 0)]]
        return found

    def verdict(self, left, ended, log, said):
        counts = {file.name: len(file.read_text().split()) for file in self.sshd.home.glob("step-*")}
        started = {f"p{name.split('-')[1]}" for name in counts}
        started |= {entry["plan"] for entry in log if entry["event"] == "run_started"}
        repeats = self.repeats(said)
        failures = {
            "unanswered": self.unanswered,
            "jobs_left": [(job.kind, job.address.key) for job in left],
            "steps_run_twice": [name for name, count in counts.items() if count > 1],
            "runs_without_approval": sorted(started - self.approved),
            "repeats_without_a_crash": [text for text, gap in repeats if gap == math.inf],
        }
        figures = {"messages": self.sent, "told_of_model_failure": self.apologies, "repeated_replies": len(repeats)}
        figures |= {"longest_from_reply_to_kill": round(max((gap for _, gap in repeats), default=0), 1)}
        figures |= {"approvals": len(self.approved), "runs": Counter(run.state.value for run in ended)}
        faults = {**self.faults, "kill": len(self.kills)}
        return {**figures, "steps": len(counts), "faults": faults, "failures": {k: v for k, v in failures.items() if v}}


async def chaos(seed, messages, home, postgres=None, patience=150):
    async with FakeTelegram() as telegram, FakeSlack() as slack, FakeModel() as model:
        with Sshd(home / "ssh") as sshd:
            world = Chaos(seed, home, telegram, slack, model, sshd, postgres, patience)
            try:
                result = await world.play(messages)
            finally:
                for worker in world.workers:
                    worker.kill()
                    worker.wait()
    result["failures"] |= {"bad_model_requests": model.rejected} if model.rejected else {}
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=1000)
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    options, home = parser.parse_args(), Path(tempfile.mkdtemp(prefix="planbot-chaos-"))
    print(f"The workers' log: {home}/log", file=sys.stderr)
    with Postgres() if options.database == "postgres" else contextlib.nullcontext() as postgres:
        result = asyncio.run(chaos(options.seed, options.messages, home, postgres))
    print(json.dumps(result, indent=2))
    sys.exit(bool(result["failures"]))


if __name__ == "__main__":
    main()
