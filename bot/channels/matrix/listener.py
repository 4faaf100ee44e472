"""Following the homeserver's stream. Our place in it is saved only when everything before it is stored."""

import asyncio
import contextlib
import logging
import time
from typing import Any, NamedTuple

from bot.bus.channel import Reception, RetryLater, Undeliverable
from bot.channels.matrix.api import PAGE, Api
from bot.channels.matrix.events import Event
from bot.channels.matrix.intake import ENCRYPTED, Intake
from bot.channels.matrix.memory import Memory
from bot.channels.matrix.settings import PLATFORM

log = logging.getLogger(__name__)

KEY_SECONDS = 15  # how long a message waits for its key, which travels apart from it


class _Arrival(NamedTuple):
    room: str
    event: Any
    at: float


class Listener:
    def __init__(self, api: Api, memory: Memory) -> None:
        self._api, self._memory, self._intake = api, memory, Intake(api, memory)
        self._since = memory.since
        self._keyless: list[_Arrival] = []
        self.knows_rooms = asyncio.Event()

    async def begin(self) -> None:
        """On the very first start, what the rooms hold already is history, and is not acted on."""
        if not self._since:
            answer = await self._api.sync("", first=True)
            self.knows_rooms.set()
            await self._finish(answer.next_batch)

    async def take_next(self, reception: Reception) -> None:
        answer = await self._api.sync(self._since, first=not self.knows_rooms.is_set())
        self.knows_rooms.set()
        for room in answer.rooms.leave.keys() - answer.rooms.join.keys():  # nio would keep it for ever
            self._api.client.rooms.pop(room, None)
        arrivals, keyless = list(self._keyless), []
        for room, news in answer.rooms.join.items():
            arrivals += [_Arrival(room, event, time.monotonic()) for event in await self._events(room, news.timeline)]
        messages = []
        for arrival in arrivals:
            try:
                event = Event.model_validate(self._api.readable(arrival.room, arrival.event))
                if event.type == ENCRYPTED and time.monotonic() - arrival.at < KEY_SECONDS:
                    keyless.append(arrival)
                elif inbound := await self._intake.read(arrival.room, event):
                    messages.append(inbound)
                elif event.type == ENCRYPTED:
                    log.warning("The key to a message from %s in %s has not come", event.sender, arrival.room)
            except RetryLater:
                raise
            except Exception as error:  # one member's event must not hold up everybody's
                log.warning("Skipped a malformed event in %s: %s", arrival.room, type(error).__name__)
        if messages:
            await reception.receive(messages)
        self._keyless = keyless
        await self._finish(answer.next_batch)
        await reception.heard(PLATFORM)

    async def _finish(self, since: str) -> None:
        self._since = since
        try:
            await self._api.exchange_keys()  # before joining, so that whoever sees the bot there can encrypt for it
        except Undeliverable as refusal:
            log.error("Matrix refuses the bot's keys (%s). Encrypted rooms need the token of a new login.", refusal)
        await self._accept_invitations()
        if not self._keyless:
            await asyncio.to_thread(self._memory.confirm, since)

    async def _accept_invitations(self) -> None:
        """Anybody's: being in a room admits nobody, and the owner is not known yet during set-up."""
        client = self._api.client
        for room in list(client.invited_rooms):
            try:
                await self._api.call(client.join(room))
            except (RetryLater, Undeliverable) as trouble:
                log.warning("Can't join %s: %s", room, trouble)
                if isinstance(trouble, RetryLater) and trouble.seconds:
                    continue
            client.invited_rooms.pop(room, None)

    async def _events(self, room: str, timeline: Any) -> list[Any]:
        """With those that a long absence left out of the timeline, and without those from before the invitation."""
        events, start = list(timeline.events), timeline.limited and timeline.prev_batch
        with contextlib.suppress(Undeliverable):
            while start and not any(map(self._invites_us, events)):
                page = await self._api.call(self._api.client.room_messages(room, start, self._since, limit=PAGE))
                events, start = [*reversed(page.chunk), *events], page.chunk and page.end
        invited = max((place for place, event in enumerate(events) if self._invites_us(event)), default=0)
        return [event for event in events[invited:] if "state_key" not in event.source]

    def _invites_us(self, event: Any) -> bool:
        return getattr(event, "membership", "") == "invite" and event.state_key == self._api.me
