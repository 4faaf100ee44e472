"""The run service with a real worker and database, and a chat that only takes notes."""

import asyncio
import contextlib
import time

from bot.approvals.record import CARD
from bot.approvals.rights import Actor, Rights
from bot.bus import jobs, questions
from bot.bus.worker import Worker
from bot.config.schema import Config, with_platforms
from bot.domain.chat import Address, Kind
from bot.domain.work import Deliver
from bot.hosts.files.snapshots import Snapshots
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.plans import ledger
from bot.plans.format.parse import parse
from bot.plans.format.plan import Command, Plan, Step
from bot.plans.format.render import render
from bot.plans.hosts import as_configured
from bot.policy.commands.rules import load_rules
from bot.policy.secrets import Masker
from bot.runs import journal
from bot.runs.compile import compile_plan
from bot.runs.environment import Environment
from bot.runs.run import Run, blank_journal
from bot.runs.service import RunService
from bot.runs.work import OpenStepDue, Replan, RunEnded
from bot.skills.catalog import SkillCatalog
from bot.store.database import Database
from tests.fakes.databases import url_for

CHAT = Address("telegram", "1")
AUTHOR = "telegram:1"
A_CARD = "A card."
TELEGRAM = {"token": "1:a", "allow": [1, 2], "approvers": [1, 2]}


def sh(command, host="", **more):
    return Step("Run it.", host, Command(command), **more)


def compiled(*steps, checks=(), plan=None, text="", **settings):
    config = Config.model_validate(settings)
    return compile_plan("a_b", text, plan or Plan("A plan", "", steps, checks), config, Inventory(config), load_rules())


def unstarted(spec):
    return Run(1, spec, blank_journal(spec), CHAT, "en", AUTHOR, 0)


class Rig:
    def __init__(self, folder, database=None, routes=("telegram",), **settings):
        self.config = with_platforms(frozenset({"telegram"})).model_validate(
            {"workspace": folder / "workspace", "state_dir": folder / "state", "telegram": TELEGRAM, **settings}
        )
        self.config.workspace.mkdir(parents=True, exist_ok=True)
        self.database, self.routes = database or Database(self.config.state_dir, url_for(folder)), routes
        self.inventory = Inventory(self.config)
        self.masker = Masker(self.config.secret_values(), b"key")
        self.snapshots = Snapshots(self.config, self.database, self.inventory)
        rules, catalog = load_rules(), SkillCatalog(self.config.workspace)
        hosts = self.inventory, ReadOnlyShell(self.inventory, rules), rules, self.masker, self.snapshots
        self.runs = RunService(Environment(self.config, self.database, *hosts, catalog, Rights(self.config)))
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
        handlers = {**self.runs.handlers, Deliver: self._deliver}
        handlers |= dict.fromkeys((OpenStepDue, RunEnded, Replan), self._receive)
        self.worker = Worker(self.database, self.routes, handlers, lambda tx, job, error: self.failures.append(error))
        self._working = asyncio.create_task(self.worker.run())

    async def shut_down(self):
        self._working.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._working

    async def file(self, *steps, slug="plan", checks=(), dependencies=(), parameters=()):
        plan = Plan("A plan", "Why.", steps, tuple(checks), tuple(dependencies), parameters=tuple(parameters))
        text = render(plan, workspace=self.config.workspace)
        record = await self.do(ledger.record, slug, text, plan.title, author=AUTHOR)
        await self.do(ledger.mark_shown, slug, record.digest)
        await self.runs.remember_files(await self.spec(slug))
        return plan

    async def spec(self, slug="plan"):
        text = await self.do(lambda tx: ledger.text_of(tx, slug, ledger.get(tx, slug).revision))
        return self.runs.compile(slug, text, as_configured(parse(text), self.inventory))

    def actor(self, person=AUTHOR, address=CHAT, language="en"):
        return Actor(self.runs.rights.people.find(person), address, language, time.time(), time.time())

    async def approve(self, slug="plan", person=AUTHOR, address=CHAT):
        spec = await self.spec(slug)

        def show_and_approve(tx):
            card = questions.ask(tx, address, CARD, A_CARD, [], topic=slug, subject={"digest": spec.digest})
            questions.close(tx, card)
            return self.runs.approve(tx, self.actor(person, address), spec)

        return await self.do(show_and_approve)

    async def start(self, slug="plan", person=AUTHOR, address=CHAT, language="en", **options):
        await self.approve(slug, person, address)
        await self.do(self.runs.start, self.actor(person, address, language), await self.spec(slug), **options)

    async def stop(self, slug="", address=CHAT):
        return await self.do(self.runs.stop, self.actor(address=address), slug)

    async def run(self, *steps, slug="plan", **parts):
        await self.file(*steps, slug=slug, **parts)
        await self.start(slug)
        return await self.settled(slug)

    async def undo(self, slug="plan"):
        await self.do(self.runs.undo, self.actor(), slug)
        return await self.settled(slug)

    async def choices(self, slug="plan"):
        asked = await self.do(questions.unanswered, topic=slug)
        return asked[0].choices if asked else ()

    async def tap(self, choice, slug="plan", wait=True, person=AUTHOR):
        (question,) = await self.do(questions.unanswered, topic=slug)
        await self.do(self.runs.answer, self.actor(person), question, choice)
        return await self.settled(slug) if wait else None

    async def settled(self, slug="plan"):
        """The plan's newest run, once there is no work left."""
        async with asyncio.timeout(90):
            while [job for job in await self.database.read(jobs.waiting) if job.address.route in self.routes]:
                await asyncio.sleep(0.02)
        return next(iter(await self.do(journal.of_plan, slug)), None)

    async def state(self, slug="plan"):
        return (await self.do(ledger.get, slug)).state

    @property
    def said(self):
        return "\n".join(each.text + (each.file.text if each.file else "") for each in self.messages)

    def told(self, kind):
        return [job.payload for job in self.inbox if job.kind == kind]

    async def _deliver(self, job, work):
        if (message := work.message).kind is not Kind.CLOSE and message.text != A_CARD:
            self.messages.append(message)

    async def _receive(self, job, work):
        self.inbox.append(job)


def progress(run):
    return [entry.progress.value for entry in run.entries]


def lines(file):
    return file.read_text().split() if file.exists() else []
