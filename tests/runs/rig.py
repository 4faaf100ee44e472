"""A runner with a real worker and database, and a chat that only takes notes."""

import asyncio
import contextlib

from bot.bus import jobs, questions
from bot.bus.worker import Worker
from bot.config.schema import Config
from bot.domain.chat import Address, Kind
from bot.domain.work import Deliver
from bot.hosts.files.snapshots import Snapshots
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.i18n.texts import ENGLISH
from bot.plans import ledger
from bot.plans.format.plan import Command, Plan, Step
from bot.plans.format.render import render
from bot.policy.commands.rules import load_rules
from bot.policy.secrets import Masker
from bot.runs.service import Runner
from bot.runs.work import OpenStepDue, Replan, RunEnded
from bot.store import runs
from bot.store.database import Database

CHAT = Address("telegram", "1")
AUTHOR = "telegram:1"


def sh(command, host="", **more):
    return Step("Run it.", host, Command(command), **more)


class Rig:
    def __init__(self, folder, database=None, routes=("telegram",), **settings):
        self.config = Config.model_validate(
            {"workspace": folder / "workspace", "state_dir": folder / "state", **settings}
        )
        self.config.workspace.mkdir(parents=True, exist_ok=True)
        self.database, self.routes = database or Database(self.config.state_dir), routes
        self.inventory = Inventory(self.config)
        self.masker = Masker(self.config.secret_values(), b"key")
        self.snapshots = Snapshots(self.config, self.database, self.inventory)
        shell = ReadOnlyShell(self.inventory, load_rules())
        self.runner = Runner(self.config, self.database, self.inventory, self.masker, self.snapshots, shell)
        self.do = self.database.do
        self.messages, self.inbox, self.failures, self._working = [], [], [], None

    async def __aenter__(self):
        self.boot()
        return self

    async def __aexit__(self, *error):
        await self.shut_down()
        await self.inventory.close()
        self.database.close()
        assert not self.failures

    def boot(self):
        handlers = {**self.runner.handlers, Deliver: self._deliver}
        handlers |= dict.fromkeys((OpenStepDue, RunEnded, Replan), self._receive)
        worker = Worker(self.database, self.routes, handlers, lambda tx, job, error: self.failures.append(error))
        self._working = asyncio.create_task(worker.run())

    async def shut_down(self):
        self._working.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._working

    async def file(self, *steps, slug="plan", checks=(), dependencies=()):
        plan = Plan("A plan", "Why.", steps, tuple(checks), tuple(dependencies))
        text = render(plan, workspace=self.config.workspace)
        record = await self.do(ledger.record, slug, text, plan.title, author=AUTHOR)
        await self.do(ledger.mark_shown, slug, record.digest)
        await self.runner.remember_files(slug, record.digest, plan)
        return plan

    async def start(self, slug="plan", person=AUTHOR, address=CHAT, texts=ENGLISH, **options):
        def approve_and_start(tx):
            digest = ledger.get(tx, slug).digest
            ledger.approve(tx, slug, digest, person, address.key)
            self.runner.start(tx, slug, digest, address, texts, person, **options)

        await self.do(approve_and_start)

    async def run(self, *steps, slug="plan", **parts):
        await self.file(*steps, slug=slug, **parts)
        await self.start(slug)
        return await self.settled(slug)

    async def undo(self, slug="plan"):
        await self.do(self.runner.undo, slug, CHAT, ENGLISH, AUTHOR)
        return await self.settled(slug)

    async def choices(self, slug="plan"):
        asked = await self.do(questions.unanswered, topic=slug)
        return asked[0].choices if asked else ()

    async def tap(self, choice, slug="plan", wait=True):
        (question,) = await self.do(questions.unanswered, topic=slug)
        await self.do(self.runner.answer, question, choice, AUTHOR)
        return await self.settled(slug) if wait else None

    async def settled(self, slug="plan"):
        """The plan's newest run, once there is no work left."""
        async with asyncio.timeout(90):
            while [job for job in await self.do(jobs.waiting) if job.address.route in self.routes]:
                await asyncio.sleep(0.02)
        return next(iter(await self.do(runs.of_plan, slug)), None)

    async def state(self, slug="plan"):
        return (await self.do(ledger.get, slug)).state

    @property
    def said(self):
        return "\n".join(each.text + (each.file.text if each.file else "") for each in self.messages)

    def told(self, kind):
        return [job.payload for job in self.inbox if job.kind == kind]

    async def _deliver(self, job, work):
        if (message := work.message).kind is not Kind.CLOSE:
            self.messages.append(message)

    async def _receive(self, job, work):
        self.inbox.append(job)


def progress(run):
    return [entry.progress.value for entry in run.entries]


def lines(file):
    return file.read_text().split() if file.exists() else []
