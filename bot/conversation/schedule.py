"""Runs at a later time: reading the time, and starting the run only if all is as it was approved."""

import re
import time
from datetime import datetime, timedelta

from bot.agent.side_requests import side_request
from bot.bus import jobs
from bot.conversation.approval import RUNNING, Decision, Wish, release
from bot.conversation.cards import read_plan
from bot.conversation.request import FRESH_SECONDS, Request
from bot.domain.problem import Problem
from bot.domain.work import ShowPlan, Work
from bot.runs.preflight import valid_approvers
from bot.runs.work import ScheduledRun
from bot.store.schema import Tx

FURTHEST = timedelta(days=366)

_CLOCK = re.compile(r"(?:[^\W\d]{1,2} )?(\d\d?):(\d\d)")
_DELAY = re.compile(r"in (\d{1,4}) ?(m|h|d)(?:in(?:ute)?s?|ours?|ays?)?")
_UNITS = {"m": 60, "h": 3600, "d": 86400}


async def schedule_for(request: Request, words: str) -> Decision:
    """A time in free words is read by the model, so the person confirms it."""
    now = datetime.now(request.config.zone)
    moment, sure = exact_time(words, now), True
    if moment is None and request.services.roster.names:
        model = request.services.roster.get("summary", request.conversation.model)
        reading = await side_request(
            request.services, model, "time", words, request.new_turn(), now=f"{now:%A %Y-%m-%dT%H:%M}"
        )
        moment, sure = exact_time(reading.strip('`". '), now), False
    if moment is None:
        raise Problem("chat.bad_time", words=words[:60])
    if not now < moment < now + FURTHEST:
        raise Problem("chat.time_out_of_range", time=moment)
    return Decision(Wish.SCHEDULE, sure=sure, at=moment.timestamp())


def exact_time(words: str, now: datetime) -> datetime | None:
    words = " ".join(words.split())
    if delay := _DELAY.fullmatch(words.lower()):
        return datetime.fromtimestamp(now.timestamp() + int(delay[1]) * _UNITS[delay[2]], now.tzinfo)
    try:
        if clock := _CLOCK.fullmatch(words):
            today = now.replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0)
            return today if today > now else today + timedelta(days=1)
        moment = datetime.fromisoformat(re.sub("^at ", "", words, flags=re.IGNORECASE))
    except ValueError:
        return None
    if ":" not in words:  # a date alone names no time
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)


async def start_scheduled(request: Request, booking: ScheduledRun) -> None:
    job, slug = request.job, booking.slug
    if job.stopped:
        return
    found = await read_plan(request.chat, slug)

    def work(tx: Tx) -> Work | None:
        if jobs.hold(tx, job):
            return None
        record = found.record(tx)
        if booking.digest not in found.spec.digests:
            return ShowPlan(slug, "chat.scheduled_changed")
        if time.time() - job.due > FRESH_SECONDS or booking.person not in valid_approvers(
            tx, request.rights, found.spec
        ):
            return ShowPlan(slug, "chat.scheduled_missed")
        request.chat.runs.start(tx, request.actor, found.spec)
        release(tx, request, record, RUNNING)
        return None

    await request.commit(work)
