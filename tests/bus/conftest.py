import asyncio

import pytest

from bot.bus import jobs, presence, queue
from bot.bus.worker import Worker
from bot.domain.chat import Address
from bot.domain.work import Deliver, Work
from bot.store.database import Database

HERE, THERE = Address("telegram", "1"), Address("telegram", "2")


class Numbered(Work, kind="work"):
    n: int | str = 0
    address: Address | None = None


def post(tx, *numbers, address=HERE, lane="in", due=0, **more):
    for number in numbers:
        jobs.post(tx, address, lane, Numbered(number), due=due, **more)


def noting(done):
    async def work(job, numbered):
        done.append(numbered.n)

    return work


def take(tx, holder):
    """Claim by hand, as a worker that will never end the job."""
    holder.beat(tx)
    return jobs.claim(tx, holder.id, list(queue.offers_in(tx, [(HERE.key, "in")])))


class Crew:
    """Workers on one database, each with a connection of its own."""

    def __init__(self, database):
        self.database, self.do = database, database.do
        self.failures, self.tasks, self._connections = [], {}, []

    def connect(self):
        url = self.database._engine.url.set("postgresql", query={}) if self.database.shared else ""
        self._connections.append(database := Database(self.database.state_dir, str(url)))
        return database

    def hire(self, database=None, on_failure=None, routes=("telegram",), **handlers):
        on_failure = on_failure or (lambda tx, job, error: self.failures.append(error))
        kinds = {"work": Numbered, "deliver": Deliver}
        handlers = {kinds[name]: handler for name, handler in handlers.items()}
        worker = Worker(database or self.connect(), routes, handlers, on_failure)
        self.tasks[worker] = asyncio.create_task(worker.run())
        return worker

    async def settle(self):
        async with asyncio.timeout(30):
            while await self.do(jobs.waiting):
                await asyncio.sleep(0.02)

    async def dismiss(self):
        for task in self.tasks.values():
            task.cancel()
        await asyncio.gather(*self.tasks.values(), return_exceptions=True)
        for database in self._connections:
            database.close()


@pytest.fixture
async def crew(either_database, monkeypatch):
    monkeypatch.setattr(presence, "HEARTBEAT_SECONDS", 0.1)
    crew = Crew(either_database)
    yield crew
    await crew.dismiss()
