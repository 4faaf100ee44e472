"""Noticing that a plan's files are no longer what they were."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from bot.domain.problem import Problem
from bot.hosts.files.snapshots import Mask, Snapshots, label
from bot.plans.format.plan import Edit, Plan, Write
from bot.store import snapshots as store
from bot.store.database import Database

Place = tuple[str, str]  # host and path

_LOG = re.compile(r"^/var/log/|\.log(?:[.-]\d+)?(?:\.gz)?$|(?:^|/)(?:access|error)_log$", re.IGNORECASE)


@dataclass(frozen=True)
class Drift:
    changed: list[str]
    difference: str
    unchecked: list[str]  # could not be read back then
    now: dict[Place, str]


def baseline_of(slug: str, digest: str) -> str:
    return f"plan:{slug}:{digest}"


def watched(plan: Plan, finished: Iterable[int] = ()) -> list[Place]:
    past = set(finished)
    steps = [step for number, step in enumerate(plan.steps, 1) if number not in past]
    places = [(step.host, step.action.path) for step in steps if isinstance(step.action, Write | Edit)]
    places += [(each.host, each.path) for each in plan.dependencies]
    return [place for place in dict.fromkeys(places) if not _LOG.search(place[1])]


async def remember(database: Database, snapshots: Snapshots, baseline: str, places: list[Place]) -> None:
    known, found = await database.do(store.remembered, baseline), {}
    for place in places:
        if place not in known:
            with contextlib.suppress(Problem):  # the run says which files it could not compare
                found[place] = await snapshots.fingerprint(*place)
    if found:
        await database.do(store.remember, baseline, found)


async def measure(database: Database, snapshots: Snapshots, baseline: str, places: list[Place], mask: Mask) -> Drift:
    known = await database.do(store.remembered, baseline) if places else {}
    now = {place: await snapshots.fingerprint(*place) for place in places if place in known}
    changed = [place for place in now if now[place] != known[place]]
    differences = [await snapshots.compare(label(*place), known[place], now[place], mask) for place in changed]
    unchecked = [label(*place) for place in places if place not in known]
    return Drift([label(*place) for place in changed], "".join(differences), unchecked, now)
