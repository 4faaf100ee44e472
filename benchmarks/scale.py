"""What a message costs as the store grows, memory over a soak, and throughput with one and two workers.

Run as `python -m benchmarks.scale`. It needs Linux and uv, and a Postgres server program for the workers.
"""

import argparse
import asyncio
import contextlib
import copy
import statistics
import sys
from functools import partial

from benchmarks.peers.bots import planbot
from benchmarks.peers.install import install
from benchmarks.peers.lab import laboratory, run
from benchmarks.peers.measures import one_by_one
from benchmarks.peers.table import markdown
from bot.bus import jobs
from bot.domain.chat import Address
from bot.domain.transcript import Message, Role, Usage
from bot.plans import ledger
from bot.plans.folder import PlanFolder
from bot.plans.format.plan import Check, Command, Plan, Step
from bot.plans.format.render import render
from bot.store import conversations, spending, transcripts
from bot.store.database import Database

USUAL_CHATS = 500  # each with one plan and twenty messages
EXCHANGES_PER_CHAT = 10
TARGET_RATIO = 1.5
ROUNDS = 5
BATCH = 100
FIRST_CHAT = 1000
PLAN = Plan(
    "Tidy the logs", "The disk is filling.", (Step("List.", action=Command("ls")),), (Check("Look.", "", "df"),)
)
TALK = Message(Role.USER, "How full is the disk? " * 4), Message(Role.ASSISTANT, "It is about half full. " * 20)


def seed(tx, workspace, chats):
    folder, text = PlanFolder(workspace), render(PLAN, workspace=workspace)
    (workspace / "plans").mkdir(parents=True)
    for chat in range(FIRST_CHAT, FIRST_CHAT + chats):
        address, person, slug = Address("telegram", str(chat)), f"telegram:{chat}", f"tidy-logs-{chat}"
        session = conversations.get(tx, address).session
        transcripts.begin(tx, session, address, TALK[0].text)
        transcripts.append(tx, session, *TALK * EXCHANGES_PER_CHAT)
        for exchange in range(EXCHANGES_PER_CHAT):
            jobs.first_sight(tx, f"telegram:earlier-{chat}-{exchange}")
            spending.add(tx, Usage(100, 10), task=f"{chat}-{exchange}", session=session, person=person)
        folder.path(slug).write_text(text)
        ledger.record(tx, slug, text, PLAN.title, author=person, conversation=address.key)


async def growth(options):
    """The two bots take turns, so that they meet the same load. Every message goes to another of the old chats."""
    rounds = {USUAL_CHATS: [], 10 * USUAL_CHATS: []}
    async with contextlib.AsyncExitStack() as stack:
        labs = {chats: await stack.enter_async_context(laboratory(planbot)) for chats in rounds}
        for chats, lab in labs.items():
            with contextlib.closing(Database(lab.home / "state")) as database:
                await database.do(seed, lab.home / "workspace", chats)
            await lab.warm_up()
        for turn in range(ROUNDS):
            for chats, lab in labs.items():
                asked = [FIRST_CHAT + number * chats // options.messages for number in range(options.messages)]
                rounds[chats].append(await one_by_one(lab, asked[turn::ROUNDS], pause=0.02))
    rows = []
    for name, label, summary in (("cpu", "CPU", statistics.mean), ("median", "Delay, median", statistics.median)):
        usual, large = (summary(figures[name] for figures in each) for each in rounds.values())
        verdict = f"{TARGET_RATIO}: {'met' if large / usual <= TARGET_RATIO else 'missed'}"
        rows.append([label, f"{usual:.1f} ms", f"{large:.1f} ms", f"{large / usual:.2f}", verdict])
    sizes = [f"{chats * EXCHANGES_PER_CHAT * len(TALK):,} messages, {chats:,} plans and chats" for chats in rounds]
    return markdown(["Per message", *sizes, "Ratio", "Target"], rows)


async def soak(options):
    """Messages go round the usual number of chats, a batch at a time."""
    batches, rows = options.soak_messages // BATCH, []
    async with laboratory(planbot) as lab:
        await lab.warm_up()
        for batch in range(1, batches + 1):
            await _all_answered(lab, [FIRST_CHAT + (batch * BATCH + each) % USUAL_CHATS for each in range(BATCH)])
            if batch % max(1, batches // 10) == 0 or batch == batches:
                rows.append([f"{batch * BATCH:,}", f"{lab.bot.resident_mib():.1f} MiB"])
    return markdown(["Messages answered", "Memory"], rows)


async def workers(options):
    from tests.fakes.postgres import Postgres

    with Postgres() as server:
        rows = [await _throughput(server.new_database(), count, options.burst) for count in (1, 2)]
    return markdown(["Workers on Postgres", "Messages a second", "CPU of each worker"], rows)


async def _throughput(url, count, chats):
    async with laboratory(partial(planbot, database=url)) as lab, contextlib.AsyncExitStack() as stack:
        bots = [lab.bot, *(copy.copy(lab.bot) for _ in range(count - 1))]
        await lab.warm_up()
        for bot in bots[1:]:
            stack.push_async_callback(bot.kill)
            await bot.start()
            await _until_idle(bot)
        await _all_answered(lab, range(2, 2 + BATCH))
        before = [bot.cpu_seconds() for bot in bots]
        seconds = await _all_answered(lab, range(FIRST_CHAT, FIRST_CHAT + chats))
        if any(bot.ended.done() for bot in bots):
            sys.exit(f"A worker ended:\n{lab.bot.log.read_text()[-2000:]}")
        spent = [f"{bot.cpu_seconds() - earlier:.1f} s" for bot, earlier in zip(bots, before, strict=True)]
    return [str(count), f"{chats / seconds:.0f}", ", ".join(spent)]


async def _until_idle(bot):
    earlier = -1
    while (now := bot.cpu_seconds()) - earlier > 0.05:
        earlier = now
        await asyncio.sleep(1)


async def _all_answered(lab, chats):
    seconds, answered = await lab.ask_at_once(chats, cap=300)
    if answered < len(chats):
        sys.exit(f"Only {answered} of {len(chats)} messages were answered in {seconds} s.")
    return seconds


def main():
    measures = {measure.__name__: measure for measure in (growth, soak, workers)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--measures", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--messages", type=int, default=200, help="messages timed on each store (%(default)s)")
    parser.add_argument("--soak-messages", type=int, default=5000, help="length of the soak (%(default)s)")
    parser.add_argument("--burst", type=int, default=500, help="chats that write at once to the workers (%(default)s)")
    options = parser.parse_args()
    if options.messages < 2 * ROUNDS or options.soak_messages < BATCH or options.burst < 1:
        parser.error(f"it takes at least {2 * ROUNDS} messages, a soak of {BATCH} and a burst of 1")
    install("planbot")
    for name in options.measures:
        print(run(measures[name](options)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
