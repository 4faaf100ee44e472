"""Which routes each live worker serves, and on which machine."""

import json
from collections.abc import Iterable

from sqlalchemy import select

from bot.store.schema import Tx
from bot.store.tables import workers


def standing(machine: str, routes: Iterable[str]) -> str:
    """What a worker says of itself in its row."""
    return json.dumps([machine, *routes])


def machines(tx: Tx, route: str) -> list[str]:
    """One for each worker that serves the route."""
    found = map(json.loads, tx.scalars(select(workers.c.standing).where(workers.c.standing.startswith("["))))
    return [machine for machine, *routes in found if route in routes]
