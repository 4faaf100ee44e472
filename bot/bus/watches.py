"""Read-only checks, reports and reminders. Each is a job that falls due, again and again if it has a schedule."""

import time
from datetime import datetime
from enum import StrEnum
from itertools import groupby

from bot.bus import jobs
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.domain.work import Work
from bot.i18n.texts import Texts
from bot.store.conversations import new_id
from bot.store.schema import Tx

_YEAR_MATTERS_SECONDS = 180 * 86400


class Purpose(StrEnum):
    CHECK = "check"  # speaks only when something needs attention
    REPORT = "report"  # always speaks
    REMINDER = "reminder"  # says its task, with no model


class Watch(Work, kind="watch"):
    task: str
    cron: str  # "" for once
    person: str
    purpose: Purpose = Purpose.CHECK


def next_time(cron: str, after: datetime) -> datetime:
    from cronsim import CronSim, CronSimError

    try:
        moment: datetime = next(CronSim(cron, after))
    except (CronSimError, StopIteration):
        raise Problem("watches.bad_cron", cron=cron) from None
    return moment


def next_three(cron: str, first: datetime) -> list[datetime]:
    return [first, second := next_time(cron, first), next_time(cron, second)]


def in_words(watch: Watch, first: datetime, texts: Texts) -> str:
    """A schedule is shown by its next times, which read well in any language."""
    from babel.dates import format_skeleton

    times = next_three(watch.cron, first) if watch.cron else [first]
    skeleton = "yMMMEd" if times[-1].timestamp() - time.time() > _YEAR_MATTERS_SECONDS else "MMMEd"
    days = groupby(times, lambda each: format_skeleton(skeleton, each.date(), locale=texts.locale))
    named = "; ".join(f"{day} {', '.join(f'{each:%H:%M}' for each in of_day)}" for day, of_day in days)
    when = f"{named} ({getattr(first.tzinfo, 'key', None) or first.tzname()})"
    return texts.plain("watches.and_so_on", times=when) if watch.cron else when


def add(tx: Tx, address: Address, watch: Watch, first: datetime) -> None:
    jobs.post(tx, address, f"watch:{new_id()}", watch, due=first.timestamp())


def check_now(tx: Tx, address: Address, task: str, person: str) -> None:
    jobs.post(tx, address, f"watch:{new_id()}", Watch(task, "", person))


def listed(tx: Tx, address: Address) -> list[tuple[jobs.Job, Watch]]:
    return [(job, job.read(Watch)) for job in jobs.waiting(tx, address, kind=Watch)]
