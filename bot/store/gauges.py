"""What the database says about the whole bot right now, for /metrics."""

import time

from sqlalchemy import case, func, select

from bot.store.incidents import incidents
from bot.store.schema import Tx
from bot.store.spending import spending
from bot.store.tables import RunState, jobs, runs, workers
from bot.telemetry.metrics import Key, key


def read(tx: Tx) -> dict[Key, float]:
    today = spending.c.scope.startswith(f"day:{time.strftime('%F', time.gmtime())}:")
    tokens, cost = tx.execute(select(func.sum(spending.c.tokens), func.sum(spending.c.cost)).where(today)).one()
    stages = {row[0]: row[1] for row in tx.execute(select(runs.c.stage, func.count()).group_by(runs.c.stage))}
    return {
        key("workers"): tx.execute(select(func.count()).select_from(workers)).scalar_one(),
        key("incidents_firing"): tx.execute(select(func.count()).where(incidents.c.ended_at == 0)).scalar_one(),
        key("tokens_today"): float(tokens or 0),
        key("cost_today_dollars"): float(cost or 0),
        **{key("runs", stage=stage): stages.get(stage, 0) for stage in RunState},
        **_queues(tx),
    }


def _queues(tx: Tx) -> dict[Key, float]:
    """A message that waits out a platform's refusal is owed; a schedule that is not due yet is not."""
    now = time.time()
    found: dict[Key, float] = {}
    due_since = case((jobs.c.due > jobs.c.created_at, jobs.c.due), else_=jobs.c.created_at)
    for name, since, condition in (
        ("inbox", jobs.c.created_at, jobs.c.lane == "in"),
        ("outbox", jobs.c.created_at, jobs.c.lane == "out"),
        ("other", due_since, jobs.c.lane.not_in(("in", "out")) & (jobs.c.due <= now)),
    ):
        depth, oldest = tx.execute(select(func.count(), func.min(since)).where(condition)).one()
        found[key("queue_depth", queue=name)] = depth
        found[key("queue_oldest_seconds", queue=name)] = now - oldest if oldest else 0
    return found
