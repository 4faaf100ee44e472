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

import aiohttp
from sqlalchemy import select

from bot.bus import jobs
from bot.runs import journal
from bot.store import audit, incidents
from bot.store.database import Database
from bot.store.tables import runs
from bot.store.transcripts import messages as transcripts
from tests.fakes import alerts
from tests.fakes.fleet import fleet
from tests.fakes.model import FakeModel, Reply, call
from tests.fakes.postgres import Postgres
from tests.fakes.rig import plan
from tests.fakes.slack import FakeSlack
from tests.fakes.sshd import Sshd
from tests.fakes.telegram import FakeTelegram
from tests.fakes.waiting import free_port, until

RUN = [sys.executable, "-c", "from bot.cli.main import main; main()", "run", "--config"]
LOOKING_SECONDS = 1.5  # how long a person may take to notice a message
MESSAGES_PER_RESTART = 200  # Postgres needs seconds to recover, and should mostly be up
KINDS = {"chat": 76, "delegate": 8, "approve": 4, "decline": 4, "rollout": 4, "alert": 4}
ON_CALL = 900  # the chat that alerts go to
FLEET = 4
REFUSALS = ("no, don't run it", "approved, but don't run it today", "what does step 2 do?", "yes, but only step 1")


def every_run(tx):
    return [journal.get(tx, row.id) for row in tx.execute(runs.select()).all()]


class Chaos:
    def __init__(self, seed, home, telegram, slack, model, sshd, postgres, patience, folders):
        self.dice, self.seed, self.home, self.patience = random.Random(seed), seed, home, patience
        self.telegram, self.slack, self.sshd, self.postgres = telegram, slack, sshd, postgres
        self.workers, self.kills, self.model_faults, self.alerted, self.tapped = {}, [], [], [], set()
        self.faults, self.approved, self.unanswered, self.first_seen = Counter(), set(), [], {}
        self.sent, self.apologies, self.chats, self.url = 0, 0, [], postgres.new_database() if postgres else ""
        self.restart, model.script = None, self.think
        settings = {"database": self.url, "language": "en", **fleet(sshd, home, FLEET)}
        settings |= {"telegram": telegram.config(allow="*"), "slack": slack.config(allow="*")}
        settings |= {"model": model.config(timeout_seconds=3)}
        sources = {"prod": {"token": alerts.TOKEN, "chat": f"telegram:{ON_CALL}"}}
        self.listens = {name: f"127.0.0.1:{free_port()}" for name in "ab"}
        for name, listen in self.listens.items():
            own = home / name if postgres and folders == "separate" else home
            settings |= {"workspace": str(own / "workspace"), "state_dir": str(own / "state")}
            settings |= {"alerts": {"listen": listen, "sources": sources, "investigations_per_hour": 1000}}
            (home / name).mkdir()
            (home / name / "config.yaml").write_text(json.dumps(settings))

    def start_worker(self, name):
        with (self.home / "log").open("a") as log:
            self.workers[name] = subprocess.Popen([*RUN, self.home / name / "config.yaml"], stderr=log)

    def counting_plan(self, number, host):
        steps = [f"echo x >> {self.sshd.home}/step-{number}-{step}-{{{{host:name}}}}; sleep 0.2" for step in (1, 2)]
        return plan(f"p{number}", *({"text": "Count.", "command": each, "host": host} for each in steps))

    def investigate(self, request):
        """Its card is never approved."""
        number = re.search(r"Trouble(\d+)", "\n".join(request.texts("user")))[1]
        moves = alerts.diagnosis(), self.counting_plan(number, "web1")
        return moves[done] if (done := len(request.tool_results)) < len(moves) else "That is all."

    def think(self, request):
        if self.model_faults:
            return self.model_faults.pop()
        if not request.tool_names:
            return "run"  # a judge on the dangerous side
        if "report_diagnosis" in request.tool_names:
            return self.investigate(request)
        if "ask_user" not in request.tool_names:
            return "Found it."  # a subagent
        # Reports arrive when they will, so everything said since the last reply is answered.
        news = list(itertools.takewhile(lambda said: said.role != "assistant" or not said.text, request.messages[::-1]))
        heard = "\n".join(said.text for said in news[::-1] if said.role == "user")
        kind, number = (re.findall(r"(chat|delegate|draft|rollout)-(\d+)", heard) or [("", "")])[-1]
        since = itertools.takewhile(lambda said: said.role != "user" or f"{kind}-{number}" not in said.text, news)
        acted = any(said.role == "tool" for said in since)
        if kind == "delegate" and not acted:
            return call("spawn_subagent", task=f"errand-{number}")
        if kind in ("draft", "rollout") and not acted:
            return self.counting_plan(number, "web" if kind == "rollout" else "web1")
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
            elif kind == "alert":
                await self.alert(number, dice)
            else:
                await self.planning(chat, number, kind, dice)
            await asyncio.sleep(dice.random())
            self.let_runs_go_on(chat)

    async def planning(self, chat, number, kind, dice):
        def is_card(shown):
            return "Run now" in shown.buttons and f"step-{number}-" in shown.text

        if await self.say(chat, f"first plan {'rollout' if kind == 'rollout' else 'draft'}-{number}", is_card):
            self.approved |= set() if kind == "decline" else {f"p{number}"}
            await self.say(chat, dice.choice(REFUSALS) if kind == "decline" else f"execute the plan p{number}", bool)

    def let_runs_go_on(self, chat):
        """After a crash or a canary. Continue must repeat no step; Retry would, at the person's wish."""
        for message in self.shown(chat) if isinstance(chat, int) else ():
            if "Continue" in message.buttons and id(message) not in self.tapped:
                self.tapped.add(id(message))
                self.telegram.tap(message, "Continue")

    async def alert(self, number, dice):
        """Sent again until some worker confirms it, as Alertmanager would."""
        body = {"version": "4", "groupKey": str(number), "alerts": [alerts.alert(f"Trouble{number}", f"box{number}")]}
        headers, limit = {"Authorization": f"Bearer {alerts.TOKEN}"}, aiohttp.ClientTimeout(15)
        self.sent += 1
        async with aiohttp.ClientSession(headers=headers, timeout=limit) as session, asyncio.timeout(self.patience):
            while True:
                with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                    listen = dice.choice(list(self.listens.values()))
                    if (await session.post(f"http://{listen}/alerts/prod", json=body)).status == 200:
                        return self.alerted.append(f"Trouble{number} ")
                await asyncio.sleep(0.2)

    async def wreak(self):
        faults = ["kill", "ssh", "telegram", "slack", "model"] + ["postgres"] * bool(self.postgres)
        while True:
            for fault in self.dice.sample(faults, len(faults)):
                await asyncio.sleep(self.dice.uniform(0.2, 1.5))
                await getattr(self, f"break_{fault}")()

    async def break_kill(self):
        if (self.home / "log").read_text().count("Ready") < len(self.kills) + 2:  # the last one is still starting
            return
        victim = self.workers[name := self.dice.choice(list(self.workers))]
        victim.kill()
        victim.wait()
        self.kills.append(time.monotonic())
        self.start_worker(name)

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
        for name in [name for name, worker in self.workers.items() if worker.poll() is not None]:
            self.faults["exits"] += 1
            self.start_worker(name)

    async def play(self, total):
        self.start_worker("a"), self.start_worker("b")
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
        while not people.done():
            await asyncio.sleep(0.2)
            self.keep_workers_up()
        await people
        with contextlib.closing(Database(self.home / "state", self.url)) as database:
            deadline = time.monotonic() + self.patience
            while (left := await database.do(jobs.waiting)) and time.monotonic() < deadline:
                await asyncio.sleep(0.2)
            ended, log = await database.do(every_run), await database.do(audit.entries, limit=10**6)
            said = await database.do(
                lambda tx: Counter(each.get("text") for each in tx.scalars(select(transcripts.c.body)))
            )
            opened = await database.do(incidents.recent, 10**6)
        return self.verdict(left, ended, log, said, opened) | {"seconds": round(time.monotonic() - began)}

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

    def verdict(self, left, ended, log, said, opened):
        counts = {file.name: len(file.read_text().split()) for file in self.sshd.home.glob("step-*")}
        started = {f"p{name.split('-')[1]}" for name in counts}
        started |= {entry["plan"] for entry in log if entry["event"] == "run_started"}
        repeats = self.repeats(said)
        on_call = "\n".join(each.text for each in self.shown(ON_CALL))
        failures = {
            "alerts_not_shown": [name for name in self.alerted if name not in on_call],
            "incidents_too_many_or_few": len(opened) - len(self.alerted),
            "unanswered": self.unanswered,
            "jobs_left": [(job.kind, job.address.key) for job in left],
            "steps_run_twice": [name for name, count in counts.items() if count > 1],
            "runs_without_approval": sorted(started - self.approved),
            "repeats_without_a_crash": [text for text, gap in repeats if gap == math.inf],
        }
        figures = {"messages": self.sent, "told_of_model_failure": self.apologies, "repeated_replies": len(repeats)}
        figures |= {"longest_from_reply_to_kill": round(max((gap for _, gap in repeats), default=0), 1)}
        figures |= {"approvals": len(self.approved), "runs": Counter(run.state.value for run in ended)}
        rollouts = {name.split("-")[1] for name in counts if name.endswith(f"web{FLEET}")}
        figures |= {"rollouts_that_reached_every_host": len(rollouts), "alerts": len(self.alerted)}
        figures |= {"cards_from_alerts": sum("Run now" in each.buttons for each in self.shown(ON_CALL))}
        faults = {**self.faults, "kill": len(self.kills)}
        return {**figures, "steps": len(counts), "faults": faults, "failures": {k: v for k, v in failures.items() if v}}


async def chaos(seed, messages, home, postgres=None, patience=150, folders="separate"):
    async with FakeTelegram() as telegram, FakeSlack() as slack, FakeModel() as model:
        with Sshd(home / "ssh") as sshd:
            world = Chaos(seed, home, telegram, slack, model, sshd, postgres, patience, folders)
            try:
                result = await world.play(messages)
            finally:
                for worker in world.workers.values():
                    worker.kill()
                    worker.wait()
    result["failures"] |= {"bad_model_requests": model.rejected} if model.rejected else {}
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=1000)
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--folders", choices=["separate", "shared"], default="separate", help="on Postgres")
    options, home = parser.parse_args(), Path(tempfile.mkdtemp(prefix="planbot-chaos-"))
    print(f"The workers' log: {home}/log", file=sys.stderr)
    with Postgres() if options.database == "postgres" else contextlib.nullcontext() as postgres:
        result = asyncio.run(chaos(options.seed, options.messages, home, postgres, folders=options.folders))
    print(json.dumps(result, indent=2))
    sys.exit(bool(result["failures"]))


if __name__ == "__main__":
    main()
