"""The only place that wires the parts together."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Sequence

from bot.agent.loop import Agent
from bot.bus import jobs
from bot.bus.channel import Channel
from bot.bus.courier import Courier
from bot.bus.outbox import DELIVER
from bot.bus.signs import Signs
from bot.bus.worker import Worker
from bot.config.schema import Config
from bot.conversation.commands.registry import menu
from bot.conversation.handlers import handlers, report_failure
from bot.conversation.people import People
from bot.conversation.reception import Front
from bot.conversation.request import Desk
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.domain.turn import TURN
from bot.hosts.fleet import Fleet
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.hosts.scratch import Scratch
from bot.hosts.snapshots import Snapshots
from bot.models.roster import Roster
from bot.plans.folder import PlanFolder
from bot.policy.commands.rules import rules_for
from bot.policy.secrets import Masker
from bot.runs.runner import Runner
from bot.skills.shelf import Shelf
from bot.store import facts
from bot.store.database import Database
from bot.store.schema import Tx
from bot.telemetry.health import Health
from bot.tools.context import Workbench

DRAIN_SECONDS = 8


def platforms(config: Config) -> list[Channel]:
    """The configured chat platforms. A library is imported only if its platform is there."""
    channels: list[Channel] = []
    if config.telegram:
        from bot.channels.telegram.channel import TelegramChannel

        channels.append(TelegramChannel(config.telegram, menu))
    if config.slack:
        from bot.channels.slack.channel import SlackChannel

        channels.append(SlackChannel(config.slack))
    return channels


def workbench(config: Config) -> Workbench:
    try:
        config.workspace.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Problem("chat.no_workspace", path=str(config.workspace), reason=error.strerror) from None
    rules, database, fleet = rules_for(config), Database(config.state_dir, config.database), Fleet(config)
    masker = Masker(config.secret_values(), database.blocking(_mask_key))
    parts = Snapshots(config, database, fleet), Scratch(config), Shelf(config.workspace), Roster(config)
    return Workbench(config, database, fleet, ReadOnlyShell(fleet, rules), rules, masker, *parts)


class App:
    def __init__(self, config: Config, channels: Sequence[Channel]) -> None:
        self.bench = bench = workbench(config)
        self.health = Health()
        self._channels = routes = {channel.route: channel for channel in channels}
        runner = Runner(config, bench.database, bench.fleet, bench.masker, bench.snapshots, bench.shell)
        self.desk = Desk(bench, runner, People(config), PlanFolder(config.workspace), routes)
        self.reception = Front(self.desk, self.health)
        work = {
            DELIVER: Courier(bench.database, routes, bench.masker.mask_known).deliver,
            TURN: Agent(bench, Signs(routes, bench.masker.mask_known)).take_turn,
            **runner.handlers,
            **handlers(self.desk),
        }
        self._worker = Worker(bench.database, tuple(routes), work, report_failure)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Work through the queues. On the way out, work in hand gets a moment to end; the rest waits for the next start."""
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self.bench.database.close)
            stack.push_async_callback(self.bench.close)
            for channel in self._channels.values():
                stack.push_async_callback(channel.close)
                await channel.open()
            stack.push_async_callback(_cancel, asyncio.create_task(self._worker.run()))
            yield
            await self._worker.drain(DRAIN_SECONDS)

    async def serve(self, until: asyncio.Event) -> None:
        """Listen on every channel until the event is set, or until one of them ends."""
        async with self.running():
            listeners = [asyncio.create_task(channel.listen(self.reception)) for channel in self._channels.values()]
            tasks = [*listeners, asyncio.create_task(until.wait())]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                await asyncio.gather(*map(_cancel, tasks))
            for task in done:
                task.result()

    async def is_busy(self, address: Address) -> bool:
        """Whether the conversation has work in hand or messages to deliver. What waits for a person is not work."""
        waiting = await self.bench.database.do(jobs.waiting, address)
        return any(job.due <= time.time() or job.lane == jobs.OUTBOX for job in waiting)


def _mask_key(tx: Tx) -> bytes:
    """Masks must mean the same after a restart, since plans hold them."""
    if not (key := facts.get(tx, "mask_key")):
        facts.put(tx, "mask_key", key := secrets.token_hex(32))
    return bytes.fromhex(key)


async def _cancel(task: asyncio.Task[object]) -> None:
    task.cancel()
    await asyncio.wait([task])
