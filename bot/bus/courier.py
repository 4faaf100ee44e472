"""Delivers the outbox: part by part, in order, again and again until the platform takes it."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any

from sqlalchemy import select

from bot.bus import jobs
from bot.bus.channel import Channel, RetryLater, Undeliverable
from bot.bus.jobs import Job
from bot.domain.chat import Kind, Outbound
from bot.store.database import Database
from bot.store.queues import slots
from bot.store.schema import Tx, dump, load

log = logging.getLogger(__name__)

LONGEST_BACKOFF_SECONDS = 60
MOST_MERGED = 20


class Courier:
    def __init__(self, database: Database, channels: Mapping[str, Channel], mask: Callable[[str], str]) -> None:
        self._database, self._channels, self._mask = database, channels, mask

    async def deliver(self, job: Job) -> None:
        channel = self._channels[job.address.route]
        progress = dict(job.payload)
        try:
            await channel.ready(job.address)
            await self._send(channel, job, progress)
        except RetryLater as refusal:
            progress["failures"] = progress.get("failures", 0) + 1
            wait = refusal.seconds or min(0.25 * 2 ** min(progress["failures"], 10), LONGEST_BACKOFF_SECONDS)
            log.warning("Delivery to %s waits %.1f s: %s", job.address.key, wait, refusal)
            await self._database.do(_postpone, job, progress, wait)
        except Undeliverable as refusal:
            log.error("A message to %s can't be delivered: %s", job.address.key, refusal)
            await self._database.do(_unsend, load(Outbound, progress["message"]))

    async def _send(self, channel: Channel, job: Job, progress: dict[str, Any]) -> None:
        message = load(Outbound, progress["message"])
        ref, shown = "", None
        if message.kind is Kind.STATUS and not progress.get("sent"):
            message = await self._database.do(_merge_statuses, job, message)
            progress["message"] = dump(message)
        elif message.slot:
            if not (opened := await self._database.do(_open_slot, job, message)):
                return
            ref, shown = opened
        if message.kind is Kind.CLOSE:
            if ref and shown:
                await channel.remove_buttons(ref, shown)
            return
        parts = channel.split(self._masked(message))
        for number in range(first := progress.get("sent", 0), len(parts)):
            if number > first:
                await self._database.do(jobs.note, job, progress)
                await channel.ready(job.address)
            part = parts[number]
            ref = await (channel.edit(ref, part) if ref and number == 0 else channel.send(part))
            progress["sent"] = number + 1
        if message.slot and parts:
            await self._database.do(_fill_slot, job, message, ref, parts[-1])

    def _masked(self, message: Outbound) -> Outbound:
        file = message.file and replace(message.file, text=self._mask(message.file.text))
        return replace(message, text=self._mask(message.text), file=file)


def _behind(tx: Tx, job: Job) -> list[tuple[Job, Outbound]]:
    later = jobs.waiting(tx, job.address, lane=jobs.OUTBOX, limit=MOST_MERGED + 1)[1:]
    return [(each, load(Outbound, each.payload["message"])) for each in later]


def _merge_statuses(tx: Tx, job: Job, message: Outbound) -> Outbound:
    following = list(takewhile(lambda pair: pair[1].kind is Kind.STATUS, _behind(tx, job)))
    if following:
        message = replace(message, text="\n".join([message.text, *(status.text for _, status in following)]))
        jobs.withdraw(tx, [each.id for each, _ in following])
        jobs.note(tx, job, {"message": dump(message)})
    return message


def _open_slot(tx: Tx, job: Job, message: Outbound) -> tuple[str, Outbound | None] | None:
    """What the slot shows now. None if a newer version of the message waits, so that this one can be skipped."""
    if any(later.slot == message.slot and later.kind is Kind.REPLY for _, later in _behind(tx, job)):
        return None
    place = {"conversation": message.address.key, "slot": message.slot}
    row = tx.execute(select(slots).filter_by(**place)).first()
    if row is None:
        tx.execute(slots.insert().values(**place, sent_at=time.time()))
    elif not row.ref:
        tx.execute(slots.update().filter_by(**place).values(sent_at=time.time()))
    return (row.ref, load(Outbound, row.shown)) if row and row.ref else ("", None)


def _fill_slot(tx: Tx, job: Job, message: Outbound, ref: str, part: Outbound) -> None:
    place = {"conversation": message.address.key, "slot": message.slot}
    tx.execute(slots.update().filter_by(**place).values(ref=ref, shown=dump(replace(part, file=None))))
    jobs.finish(tx, job)


def _postpone(tx: Tx, job: Job, progress: dict[str, Any], seconds: float) -> None:
    _unsend(tx, load(Outbound, progress["message"]))
    jobs.become(tx, job, job.kind, progress, due=time.time() + seconds)


def _unsend(tx: Tx, message: Outbound) -> None:
    tx.execute(slots.delete().filter_by(conversation=message.address.key, slot=message.slot, ref=""))
