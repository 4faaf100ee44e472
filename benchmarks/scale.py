"""What a message costs as the store and the queue grow, memory over a soak, and throughput with more workers.

Run as `python -m benchmarks.scale`. It needs Linux and uv, and a Postgres server program for the workers.
"""

import argparse
import asyncio
import contextlib
import copy
import statistics
import sys
import time
from functools import partial

from benchmarks.peers.bots import planbot
from benchmarks.peers.install import install, install_commit
from benchmarks.peers.lab import laboratory, run
from benchmarks.peers.measures import one_by_one
from benchmarks.peers.table import markdown
from benchmarks.restraints import distant, held_to
from bot.bus import jobs
from bot.domain.chat import Address, Outbound
from bot.domain.transcript import Message, Role, Usage
from bot.domain.work import Deliver
from bot.plans import ledger
from bot.plans.folder import PlanFolder
from bot.plans.format.plan import Check, Command, Plan, Step
from bot.plans.format.render import render
from bot.store import conversations, spending, transcripts
from bot.store.database import Database
from tests.fakes.postgres import Postgres

USUAL_CHATS = 500  # each with one plan and twenty messages
EXCHANGES_PER_CHAT = 10
TARGET_RATIO = 1.5
ROUNDS = 5
RELEASE = "c219a1b"
CORE_SHARE = 0.25
ROUND_TRIP_SECONDS = 0.002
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


def wait_elsewhere(tx, numbers):
    """Jobs of the three kinds that a worker can't take: due later, behind such a job, and of another route."""
    for number in numbers:
        chat = str(-FIRST_CHAT - number // 3000)
        address = Address("slack" if number % 3 == 2 else "telegram", chat)
        lane, due = f"later:{number // 3000 * 3000 if number % 3 == 1 else number}", time.time() + 86400
        jobs.post(tx, address, lane, Deliver(Outbound(address, "Later.")), due=0 if number % 3 else due)


async def waiting(options):
    """On each database two bots take turns, so that they meet the same load."""
    rows = []
    with Postgres() as server:
        for name, new_database in (("SQLite", str), ("Postgres", server.new_database)):
            rounds = {0: [], options.waiting: []}
            async with contextlib.AsyncExitStack() as stack:
                labs = {count: await _with_waiting(stack, new_database(), count) for count in rounds}
                for _ in range(ROUNDS):
                    for count, lab in labs.items():
                        chats = range(FIRST_CHAT, FIRST_CHAT + options.messages // ROUNDS)
                        rounds[count].append((await one_by_one(lab, chats, pause=0.05))["median"])
            none, many = map(statistics.median, rounds.values())
            verdict = f"{TARGET_RATIO}: {'met' if many / none <= TARGET_RATIO else 'missed'}"
            rows.append([name, f"{none:.1f} ms", f"{many:.1f} ms", f"{many / none:.2f}", verdict])
    return markdown(["Added delay, median", "None waiting", f"{options.waiting:,} waiting", "Ratio", "Target"], rows)


async def _with_waiting(stack, url, count):
    lab = await stack.enter_async_context(laboratory(partial(planbot, database=url)))
    with contextlib.closing(Database(lab.home / "state", url)) as database:
        for first in range(0, count, 3000):
            await database.do(wait_elsewhere, range(first, min(first + 3000, count)))
        if url:  # as Postgres does by itself within a minute
            await database.do(lambda tx: tx.exec_driver_sql("ANALYZE"))
    await lab.warm_up()
    return lab


async def workers(options):
    with Postgres() as server:
        rows = [await _throughput(server.new_database(), count, options.burst) for count in (1, 2)]
    return markdown(["Workers on Postgres", "Messages a second", "Against one", "CPU of each"], _compared(rows))


async def restrained(options):
    """As if each worker had a small machine of its own, some way from the database, beside the last release."""
    install_commit(RELEASE)
    rows = []
    with Postgres() as server, distant(server.port, ROUND_TRIP_SECONDS) as port:
        for name in ("planbot", RELEASE):
            urls = {count: server.new_database().replace(f":{server.port}/", f":{port}/") for count in (1, 2, 4)}
            found = [await _throughput(url, count, options.burst, name, CORE_SHARE) for count, url in urls.items()]
            rows += [[name, *row] for row in _compared(found)]
    return markdown(["Version", "Workers", "Messages a second", "Against one", "CPU of each"], rows)


def _compared(rows):
    return [[str(count), f"{rate:.1f}", f"{rate / rows[0][1]:.2f}", spent] for count, rate, spent in rows]


async def _throughput(url, count, chats, installed="planbot", core_share=1):
    configure = partial(planbot, installed=installed, database=url)
    async with laboratory(configure) as lab, contextlib.AsyncExitStack() as stack:
        bots = [lab.bot, *(copy.copy(lab.bot) for _ in range(count - 1))]
        await lab.warm_up()
        for bot in bots[1:]:
            stack.push_async_callback(bot.kill)
            await bot.start()
            await _until_idle(bot)
        await _all_answered(lab, range(2, 2 + BATCH))
        before = [bot.cpu_seconds() for bot in bots]
        with held_to(core_share, [bot.pid for bot in bots]):
            seconds = await _all_answered(lab, range(FIRST_CHAT, FIRST_CHAT + chats))
        if any(bot.ended.done() for bot in bots):
            sys.exit(f"A worker ended:\n{lab.bot.log.read_text()[-2000:]}")
        spent = [f"{bot.cpu_seconds() - earlier:.1f} s" for bot, earlier in zip(bots, before, strict=True)]
    return count, chats / seconds, ", ".join(spent)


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
    measures = {measure.__name__: measure for measure in (growth, waiting, soak, workers, restrained)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--measures", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--messages", type=int, default=200, help="messages timed on each store (%(default)s)")
    parser.add_argument("--soak-messages", type=int, default=5000, help="length of the soak (%(default)s)")
    parser.add_argument("--burst", type=int, default=500, help="chats that write at once to the workers (%(default)s)")
    parser.add_argument("--waiting", type=int, default=50_000, help="jobs that wait elsewhere (%(default)s)")
    options = parser.parse_args()
    if options.messages < 2 * ROUNDS or options.soak_messages < BATCH or min(options.burst, options.waiting) < 1:
        parser.error(f"it takes at least {2 * ROUNDS} messages, a soak of {BATCH}, a burst of 1 and 1 waiting job")
    install("planbot")
    for name in options.measures:
        print(run(measures[name](options)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
