"""The only place that wires the parts together."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence

from bot.agent.loop import Agent
from bot.alerts.intake import Intake
from bot.approvals.rights import Rights
from bot.bus import jobs, presence, serving
from bot.bus.channel import Channel
from bot.bus.delivery import Delivery
from bot.bus.pacing import Pace
from bot.bus.typing import Typing
from bot.bus.worker import Handlers, Worker
from bot.channels.plugin import Surroundings, configured
from bot.config.schema import Config
from bot.conversation import sharing
from bot.conversation.commands import adding
from bot.conversation.commands.registry import menu
from bot.conversation.handlers import handlers, report_failure
from bot.conversation.housekeeping import keep_house
from bot.conversation.inbox import Inbox
from bot.conversation.request import ChatServices
from bot.domain.chat import TERMINAL, Address
from bot.domain.problem import Problem
from bot.domain.turn import Turn
from bot.domain.waiting import cancel
from bot.domain.work import Deliver
from bot.hosts.files.scratch import Scratch
from bot.hosts.files.snapshots import Snapshots
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.machine import identify
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.i18n.texts import ENGLISH
from bot.integrations.background import Background
from bot.models.roster import Roster
from bot.plans.folder import PlanFolder
from bot.policy.commands.rules import rules_for
from bot.policy.secrets import Masker
from bot.runs.environment import Environment
from bot.runs.placing import on_its_machine
from bot.runs.service import RunService
from bot.skills.catalog import SkillCatalog
from bot.store import gauges, settings
from bot.store.database import Database, StoreTrouble
from bot.store.schema import Tx
from bot.telemetry import metrics, tracing
from bot.telemetry.health import Health
from bot.tools.context import Services

log = logging.getLogger(__name__)

DRAIN_SECONDS = 8


def platforms(config: Config) -> list[Channel]:
    """The configured chat platforms. A library is imported only if its platform is there."""
    parts = configured(config).items()
    return [part.channel(Surroundings(config.state_dir / "channels" / name, menu)) for name, part in parts]


def services_for(config: Config, inventory: Inventory | None = None, roster: Roster | None = None) -> Services:
    try:
        config.workspace.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Problem("chat.no_workspace", path=str(config.workspace), reason=error.strerror) from None
    rules, inventory = rules_for(config), inventory or Inventory(config)
    database, roster = Database(config.state_dir, config.database), roster or Roster(config)
    masker = Masker(config.secret_values(), database.blocking(_mask_key))
    parts = Snapshots(config, database, inventory), Scratch(config), SkillCatalog(config.workspace), roster
    mirrors, shell = sharing.mirrors(config, database), ReadOnlyShell(inventory, rules)
    inventory.machine, inventory.share_keys = identify(database), mirrors["known_hosts"].refresh_blocking
    return Services(
        config, database, inventory, shell, rules, masker, *parts, mirrors, Background(database, masker.mask)
    )


def environment_for(services: Services) -> Environment:
    hosts = services.inventory, services.shell, services.rules, services.masker, services.snapshots
    return Environment(services.config, services.database, *hosts, services.catalog, Rights(services.config))


class App:
    def __init__(
        self,
        config: Config,
        channels: Sequence[Channel],
        *,
        inventory: Inventory | None = None,
        roster: Roster | None = None,
    ) -> None:
        """`inventory` and `roster` are for the exam, which brings its own hosts and watches the model."""
        self.services = services = services_for(config, inventory, roster)
        self.health = Health()
        self._channels = routes = {channel.route: channel for channel in channels}
        runs = RunService(environment := environment_for(services))
        self.alerts = Intake(config, services.database, services.masker.mask)
        self.chat = ChatServices(services, runs, PlanFolder(config.workspace), routes, self.alerts)
        self.reception = Inbox(self.chat, self.health)
        work: Handlers = {
            Deliver: Delivery(services.database, routes, services.masker.mask_known).deliver,
            Turn: on_its_machine(environment, Agent(services, Typing(routes, services.masker.mask_known)).take_turn),
            **runs.handlers,
            **handlers(self.chat),
        }
        self._worker = Worker(services.database, tuple(routes), work, report_failure)
        self._worker.presence.standing = serving.standing(services.inventory.machine.name, routes)
        self._platforms = [route for route in routes if not route.startswith(TERMINAL)]

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Work through the queues. On the way out, work in hand gets a moment to end; the rest waits in the queue."""
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self.services.database.close)
            stack.push_async_callback(self.services.close)
            try:
                await self._open(stack)
            except BaseException:
                await self._worker.leave()
                raise
            self._working = asyncio.create_task(self._worker.run())
            stack.push_async_callback(cancel, self._working)
            stack.push_async_callback(cancel, asyncio.create_task(keep_house(self.services)))
            yield
            await self._worker.drain(DRAIN_SECONDS)

    async def serve(self, until: asyncio.Event, when_ready: Callable[[], None] = lambda: None) -> None:
        """Listen on every channel until the event is set, or until one of them or the worker ends."""
        async with self.running():
            listeners = [asyncio.create_task(self._listen(channel)) for channel in self._channels.values()]
            tasks = [*listeners, asyncio.create_task(until.wait())]
            when_ready()
            if self._platforms:
                log.info("Ready: serving %s", " and ".join(self._platforms))
            try:
                done, _ = await asyncio.wait([*tasks, self._working], return_when=asyncio.FIRST_COMPLETED)
            finally:
                await cancel(*tasks)
            for task in done:
                task.result()

    def problems(self) -> dict[str, str]:
        """What is wrong with this process, by part."""
        found = self.health.problems
        if trouble := self.services.database.trouble:
            found["database"] = ENGLISH.tell_plain(trouble)
        if self._worker.stuck:
            found["worker"] = ENGLISH.plain("store.stuck")
        return {part: self.services.masker.mask(reason) for part, reason in found.items()}

    async def is_busy(self, address: Address) -> bool:
        """Whether the conversation has work in hand or messages to deliver. What waits for a person is not work."""
        waiting = await self.services.database.read(jobs.waiting, address)
        return any(job.due <= time.time() or job.lane == jobs.OUTBOX for job in waiting)

    async def _open(self, stack: contextlib.AsyncExitStack) -> None:
        config, database = self.services.config, self.services.database
        if database.shared:
            await asyncio.to_thread(sharing.join, config, database)
            stack.push_async_callback(cancel, asyncio.create_task(sharing.follow(*self.services.mirrors.values())))
        stack.push_async_callback(cancel, asyncio.create_task(adding.follow(self.chat, await adding.join(self.chat))))
        if config.telemetry.otlp_url:
            await stack.enter_async_context(tracing.exporting(config.telemetry.otlp_url))
        for channel in self._channels.values():
            stack.push_async_callback(channel.close)
            await channel.open()
        if not self._platforms:  # a terminal does only its own work, and may run beside a server with the same config
            return
        await self._worker.presence.beat_now()
        for route, channel in self._channels.items():
            if isinstance(pace := getattr(channel, "pace", None), Pace):
                await pace.exchange(database, route)
                stack.push_async_callback(cancel, asyncio.create_task(pace.follow(database, route)))
        if config.telemetry.listen:
            from bot.http.monitoring import monitoring

            await stack.enter_async_context(monitoring(config.telemetry.listen, self.problems, self._gauges))
        if config.alerts.sources:
            from bot.alerts.webhook import receiving

            await stack.enter_async_context(receiving(config.alerts, self.alerts))

    async def _listen(self, channel: Channel) -> None:
        if (part := self.services.config.platforms.get(channel.route)) and part.polls:
            await presence.listen_in_turn(channel, self.reception, self._worker.presence, self.health)
            return
        if channel.route in self._platforms:
            self.health.expect(channel.route)
        await channel.listen(self.reception)

    async def _gauges(self) -> dict[metrics.Key, float]:
        def read() -> dict[metrics.Key, float]:
            with contextlib.suppress(StoreTrouble), self.services.database.frozen_view() as tx:
                return gauges.read(tx)
            return {}

        silences = self.health.silences.items()
        own = {metrics.key("silence_seconds", platform=platform): seconds for platform, seconds in silences}
        return own | await asyncio.to_thread(read)


def _mask_key(tx: Tx) -> bytes:
    """Masks must mean the same after a restart, since plans hold them."""
    if not (key := settings.get(tx, "mask_key")):
        settings.put(tx, "mask_key", key := secrets.token_hex(32))
    return bytes.fromhex(key)
