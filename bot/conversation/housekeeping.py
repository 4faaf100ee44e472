"""Clearing away what has gone stale: every hour by age, and after a restore whatever would act by itself."""

import asyncio
import logging
import time

from sqlalchemy import select

from bot.alerts.updates import slot_of
from bot.alerts.work import ShowDigest, ShowIncident, Triage, post_once
from bot.bus.watches import Watch
from bot.domain.problem import Problem
from bot.domain.turn import Turn
from bot.domain.work import Deliver, FilePlan, Investigated, Received, ShowPlan, Work
from bot.hosts.files import attachments
from bot.i18n.texts import ENGLISH
from bot.runs import journal, transitions
from bot.runs.work import RunEnded, ScheduledRun
from bot.store import audit, conversations, incidents, retention
from bot.store.schema import Tx
from bot.store.subagents import UNSETTLED, State, subagents
from bot.store.tables import RunState, jobs
from bot.tools.context import Services

log = logging.getLogger(__name__)

FIRST_SECONDS = 60
EVERY_SECONDS = 3600

_KEPT: tuple[type[Work], ...] = (Deliver, Watch, FilePlan, ShowPlan, RunEnded, Received, Turn, ScheduledRun)
_KEPT += (ShowIncident, ShowDigest, Triage, Investigated)


async def keep_house(services: Services) -> None:
    await asyncio.sleep(FIRST_SECONDS)
    while True:
        try:
            await tidy(services)
        except Problem as problem:
            log.warning("Old data stays for now: %s", ENGLISH.tell_plain(problem))
        except Exception:
            log.exception("Old data stays for now")
        await asyncio.sleep(EVERY_SECONDS)


async def tidy(services: Services) -> None:
    days = services.config.retention
    await retention.apply(services.database, time.time(), days.history_days)
    await services.snapshots.expire()
    await asyncio.to_thread(services.scratch.expire, days.scratch_days)
    await asyncio.to_thread(attachments.expire, services.config, services.database)


def after_restore(tx: Tx) -> None:
    """What was waiting in a backup may have been done since. So it is reported to its chat, and a person decides."""
    tx.execute(jobs.delete().where(jobs.c.kind.not_in([kind.KIND for kind in _KEPT])))
    tx.execute(jobs.update().where(jobs.c.kind.in_((Received.KIND, Turn.KIND))).values(stopped=True))
    tx.execute(jobs.update().filter_by(kind=ScheduledRun.KIND).values(due=0))  # long missed, so its card comes back
    for subagent in tx.scalars(select(subagents.c.id).where(subagents.c.state.in_(UNSETTLED))).all():
        if incident := incidents.investigated_by(
            tx, subagent
        ):  # its message must stop saying that it is being looked at
            post_once(tx, incident.chat, slot_of(incident), ShowIncident(incident.id), 0)
    tx.execute(subagents.update().where(subagents.c.state.in_(UNSETTLED)).values(state=State.STOPPED))
    for run in journal.under_way(tx):
        conversations.change(tx, run.address, open_step=None)
        if run.state is not RunState.ASKING:
            transitions.proceed(tx, run, recover=True)
    audit.append(tx, "restored")
