"""Noticing that a plan's files are no longer what they were."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from bot.domain.problem import Problem
from bot.hosts.files.snapshots import label
from bot.runs import journal
from bot.runs.environment import Environment
from bot.runs.run import Purpose, Run
from bot.runs.spec import Spec, Task
from bot.store import snapshots as store

Place = tuple[str, str]  # host and path

_LOG = re.compile(r"^/var/log/|\.log(?:[.-]\d+)?(?:\.gz)?$|(?:^|/)(?:access|error)_log$", re.IGNORECASE)


@dataclass(frozen=True)
class Drift:
    changed: list[str]
    difference: str
    unchecked: list[str]  # could not be read back then
    now: dict[Place, str]


def baseline_of(spec: Spec) -> str:
    return f"plan:{spec.slug}:{spec.digest}"


def watched(spec: Spec, tasks: Iterable[Task]) -> list[Place]:
    places = [(task.host, task.path) for task in tasks if task.path]
    places += [(each.host, each.path) for each in spec.dependencies]
    return [place for place in dict.fromkeys(places) if not _LOG.search(place[1])]


def remaining(run: Run) -> list[Place]:
    return watched(run.spec, (entry.task for entry in run.steps if not entry.settled))


async def remember(env: Environment, baseline: str, places: list[Place]) -> None:
    known, found = await env.database.do(store.remembered, baseline) if places else {}, {}
    for place in places:
        if place not in known:
            with contextlib.suppress(Problem):  # the run says which files it could not compare
                found[place] = await env.snapshots.fingerprint(*place)
    if found:
        await env.database.do(store.remember, baseline, found)


async def measure(env: Environment, run: Run) -> Drift:
    """What a run of the same spec has left in a file is no drift."""
    places = remaining(run) if run.baseline and run.purpose is Purpose.RUN else []
    known = await env.database.do(store.remembered, run.baseline) if places else {}
    now = {place: await env.snapshots.fingerprint(*place) for place in places if place in known}
    changed = [place for place in now if now[place] != known[place]]
    own = _left_by(await env.database.do(journal.of_plan, run.slug), run.spec) if changed else set()
    changed = [place for place in changed if (place, now[place]) not in own]
    differences = [await env.snapshots.compare(label(*at), known[at], now[at], env.masker.mask) for at in changed]
    unchecked = [label(*place) for place in places if place not in known]
    return Drift([label(*place) for place in changed], "".join(differences), unchecked, now)


def _left_by(runs: list[Run], spec: Spec) -> set[tuple[Place, str]]:
    entries = (entry for run in runs if run.spec.digest == spec.digest for entry in run.steps)
    return {((entry.task.host, entry.task.path), entry.left) for entry in entries if entry.left}
