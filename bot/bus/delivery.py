"""Delivering the outbox: in order, part by part, until the platform takes each message."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any, TypeVar

from sqlalchemy import select

from bot.bus import jobs
from bot.bus.channel import Channel, RetryLater, Undeliverable
from bot.bus.jobs import Job, LostClaim
from bot.domain.chat import Kind, Outbound
from bot.domain.work import Deliver
from bot.store.database import Database, StoreTrouble
from bot.store.schema import Tx, dump, load
from bot.store.tables import slots
from bot.telemetry import metrics

log = logging.getLogger(__name__)

T = TypeVar("T")

LONGEST_BACKOFF_SECONDS = 60
MOST_SURPRISES = 5  # past these, the message would block its chat
MOST_MERGED = 20
_AMENDING = (Kind.CLOSE, Kind.REMARK)  # these need the slot's message, and don't replace it
_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")  # a host's output could make a line read backwards


class Delivery:
    def __init__(self, database: Database, channels: Mapping[str, Channel], mask: Callable[[str], str]) -> None:
        self._database, self._channels, self._mask = database, channels, mask

    async def deliver(self, job: Job, work: Deliver) -> None:
        channel, outcome = self._channels[job.address.route], "postponed"
        try:
            await channel.ready(job.address)
            async for reached in self._send(channel, job, work):
                work = reached
            outcome = "delivered"
        except RetryLater as refusal:
            await self._retry(job, work, refusal)
        except (StoreTrouble, LostClaim):
            raise
        except Exception as error:
            work = replace(work, surprises=work.surprises + 1)
            if isinstance(error, Undeliverable) or work.surprises >= MOST_SURPRISES:
                outcome = "undeliverable"
                log.error("A message to %s can't be delivered: %r", job.address.key, error)
                await self._record(_unsend, job, work)
            else:
                log.exception("A delivery failed")
                await self._retry(job, work, RetryLater(type(error).__name__))
        metrics.count("deliveries", platform=job.address.platform, outcome=outcome)

    async def _send(self, channel: Channel, job: Job, work: Deliver) -> AsyncIterator[Deliver]:
        """Yields how far it has got, which is where a later attempt starts."""
        message, ref, shown = replace(work.message, address=job.address), "", None
        if _is_mergeable(message) and not work.sent:
            message = await self._database.do(_merge_statuses, job, message)
            yield (work := replace(work, message=message))
        elif message.slot:
            if not (opened := await self._database.do(_open_slot, job, message)):
                return
            ref, shown = opened
        if message.kind is Kind.CLOSE:
            if ref and shown:
                await channel.remove_buttons(ref, shown)
            return
        if message.kind is Kind.REMARK:
            if ref and shown:
                text = "\n\n".join([shown.text, *(part.text for part in channel.split(message))]).strip()
                await self._record(
                    _fill_slot, job, message.slot, await channel.edit(ref, replace(shown, text=text)), shown
                )
            return
        parts, first = channel.split(self._masked(message)), work.sent
        for number in range(first, len(parts)):
            if number > first:
                job = await self._record(_note, job, work)
                await channel.ready(job.address)
            part = replace(parts[number], address=job.address)
            ref = await (channel.edit(ref, part) if ref and number == 0 else channel.send(part))
            yield (work := replace(work, sent=number + 1, failures=0))
        if message.slot and parts:
            await self._record(_fill_slot, job, message.slot, ref, parts[-1])

    async def _retry(self, job: Job, work: Deliver, refusal: RetryLater) -> None:
        work = replace(work, failures=work.failures + 1)
        wait = refusal.seconds or min(0.25 * 2 ** min(work.failures, 10), LONGEST_BACKOFF_SECONDS)
        log.warning("Delivery to %s waits %.1f s: %s", job.address.key, wait, refusal)
        await self._record(_postpone, job, work, wait)

    async def _record(self, work: Callable[..., T], job: Job, *arguments: Any) -> T:
        """Outlast an outage, and follow a chat that has moved: starting over would repeat what the platform has."""
        while True:
            try:
                return await self._database.do(lambda tx: work(tx, jobs.follow(tx, job), *arguments))
            except StoreTrouble:
                await asyncio.sleep(0.5)

    def _masked(self, message: Outbound) -> Outbound:
        file = message.file and replace(message.file, text=self._mask(message.file.text))
        text = _DIRECTION_MARKS.sub(lambda mark: ascii(mark[0])[1:-1], self._mask(message.text))
        return replace(message, text=text, file=file)


def _behind(tx: Tx, job: Job) -> list[tuple[Job, Outbound]]:
    later = jobs.waiting(tx, job.address, lane=jobs.OUTBOX, limit=MOST_MERGED + 1)[1:]
    return [(each, each.read(Deliver).message) for each in later]


def _is_mergeable(message: Outbound) -> bool:
    return message.kind is Kind.STATUS and not message.slot


def _merge_statuses(tx: Tx, job: Job, message: Outbound) -> Outbound:
    following = list(takewhile(lambda pair: _is_mergeable(pair[1]), _behind(tx, job)))
    if following:
        message = replace(message, text="\n".join([message.text, *(status.text for _, status in following)]))
        jobs.withdraw(tx, [each.id for each, _ in following])
        jobs.note(tx, job, Deliver(message))
    return message


def _open_slot(tx: Tx, job: Job, message: Outbound) -> tuple[str, Outbound | None] | None:
    """What the slot shows now. None if a newer version of the message waits, so that this one can be skipped."""
    jobs.hold(tx, job)
    if any(later.slot == message.slot and later.kind not in _AMENDING for _, later in _behind(tx, job)):
        return None
    place = {"conversation": message.address.key, "slot": message.slot}
    row = tx.execute(select(slots).filter_by(**place)).first()
    if message.kind in _AMENDING and not (row and row.ref):
        return None
    if row is None:
        tx.execute(slots.insert().values(**place, sent_at=time.time()))
    elif not row.ref:
        tx.execute(slots.update().filter_by(**place).values(sent_at=time.time()))
    return (row.ref, load(Outbound, row.shown)) if row and row.ref else ("", None)


def _note(tx: Tx, job: Job, work: Deliver) -> Job:
    jobs.note(tx, job, work)
    return job


def _fill_slot(tx: Tx, job: Job, slot: str, ref: str, part: Outbound) -> None:
    place = {"conversation": job.address.key, "slot": slot}
    tx.execute(slots.update().filter_by(**place).values(ref=ref, shown=dump(replace(part, file=None))))
    jobs.finish(tx, job)


def _postpone(tx: Tx, job: Job, work: Deliver, seconds: float) -> None:
    _unsend(tx, job, work)
    jobs.become(tx, job, work, due=time.time() + seconds)


def _unsend(tx: Tx, job: Job, work: Deliver) -> None:
    tx.execute(slots.delete().filter_by(conversation=job.address.key, slot=work.message.slot, ref=""))
