"""The measurements. Each gets a lab of its own and returns figures by name."""

import asyncio
import json
import statistics
import subprocess
import time
from dataclasses import dataclass
from functools import partial

from benchmarks.peers.install import program
from benchmarks.peers.services import PLAN_TASK, text_of

PAUSE_SECONDS = 0.3  # lets a bot finish what it does after a reply; that work counts as CPU, not as the next delay
RECOVERY_SECONDS = 25


@dataclass(frozen=True)
class Capped:
    """A burst that had not ended at the cap."""

    seconds: float
    answered: int


async def start(lab, options):
    """The first start makes the bot's files; the rest are restarts."""
    seconds, memory = [], []
    for left in reversed(range(options.starts)):
        began = time.monotonic()
        await lab.start()
        await lab.ask(1)
        seconds.append(time.monotonic() - began)
        await asyncio.sleep(1)
        memory.append(lab.bot.resident_mib())
        if left:
            await lab.bot.stop()
    request = lab.model.first_request
    schemas = json.dumps(request["tools"], separators=(",", ":"), ensure_ascii=False)
    return {
        "first start": seconds[0],
        "start": statistics.median(seconds),
        "memory": statistics.median(memory),
        "prompt": f"{len(text_of(request, 'system', 'developer')):,} + {len(schemas):,}",
    }


async def delay(lab, options):
    await lab.warm_up()
    return await one_by_one(lab, [1] * options.messages, PAUSE_SECONDS)


async def one_by_one(lab, chats, pause):
    cpu, delays = lab.bot.cpu_seconds(), []
    for chat in chats:
        delays.append(await lab.ask(chat) * 1000)
        await asyncio.sleep(pause)
    return {
        "median": statistics.median(delays),
        "p95": statistics.quantiles(delays, n=20, method="inclusive")[-1],
        "cpu": (lab.bot.cpu_seconds() - cpu) / len(delays) * 1000,
    }


async def burst(count, lab, options):
    await lab.warm_up()
    lab.model.delay = 1
    seconds, answered = await lab.ask_at_once(range(1000, 1000 + count), options.cap)
    return {f"burst{count}": seconds if answered == count else Capped(seconds, answered)}


async def crash(lab, options):
    await lab.warm_up()
    lab.model.delay = 3600
    tag, in_turn = lab.telegram.ask(2)
    await lab.expect(asyncio.create_task(_until(lambda: lab.model.asked[tag])), "never asked the model")
    await asyncio.sleep(1)
    await lab.bot.kill()
    _, while_down = lab.telegram.ask(3)
    lab.model.delay = 0
    await lab.start()
    await lab.wait(asyncio.gather(in_turn, while_down), RECOVERY_SECONDS)
    verdicts = {True: "answered", False: f"no answer in {RECOVERY_SECONDS} s"}
    return {"killed": verdicts[in_turn.done()], "down": verdicts[while_down.done()]}


async def whole_plan(lab, options):
    """planbot's alone: from `/plan` to the card, and from the go-ahead to the receipt. The first one warms it up."""
    await lab.warm_up()
    rounds = []
    for chat in range(100, 101 + options.plans):
        cpu, seconds = lab.bot.cpu_seconds(), []
        for text, awaited in ((f"/plan {PLAN_TASK}", "Do you approve?"), ("/execute", "is done")):
            sent = time.monotonic()
            seconds.append(await lab.expect(lab.telegram.say(chat, text, awaited), f"never said {awaited!r}") - sent)
            await asyncio.sleep(PAUSE_SECONDS)
        rounds.append([*seconds, lab.bot.cpu_seconds() - cpu])
    medians = (statistics.median(column) * 1000 for column in zip(*rounds[1:], strict=True))
    return dict(zip(("to card", "to receipt", "plan cpu"), medians, strict=True))


async def commands(lab, options):
    """planbot's alone."""

    def milliseconds(*words):
        began = time.monotonic()
        command = [program("planbot", "planbot"), *words]
        subprocess.run(command, cwd=lab.home, env=lab.bot.environment, check=True, stdout=subprocess.DEVNULL)
        return (time.monotonic() - began) * 1000

    await lab.warm_up()
    await lab.bot.stop()
    lines = {"help": ["--help"], "plans": ["plans", "list", "--config", "config.yaml"]}
    return {name: statistics.median(milliseconds(*words) for _ in range(5)) for name, words in lines.items()}


MEASURES = {
    "start": start,
    "delay": delay,
    "burst100": partial(burst, 100),
    "burst500": partial(burst, 500),
    "crash": crash,
    "plan": whole_plan,
    "commands": commands,
}


async def _until(condition):
    while not condition():
        await asyncio.sleep(0.05)
