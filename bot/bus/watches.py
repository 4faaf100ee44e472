"""Recurring read-only checks. A watch is a job that falls due again and again."""

from datetime import datetime, tzinfo

from bot.bus import jobs
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.domain.work import Work
from bot.store.conversations import new_id
from bot.store.schema import Tx


class Watch(Work, kind="watch"):
    task: str
    cron: str
    person: str


def next_time(cron: str, zone: tzinfo, after: datetime | None = None) -> datetime:
    from cronsim import CronSim, CronSimError

    try:
        moment: datetime = next(CronSim(cron, after or datetime.now(zone)))
    except (CronSimError, StopIteration):
        raise Problem("agent.bad_cron", cron=cron) from None
    return moment


def add(tx: Tx, address: Address, watch: Watch, first: datetime) -> None:
    jobs.post(tx, address, f"watch:{new_id()}", watch, due=first.timestamp())


def listed(tx: Tx, address: Address) -> list[tuple[jobs.Job, Watch]]:
    return [(job, job.read(Watch)) for job in jobs.waiting(tx, address, kind=Watch)]
