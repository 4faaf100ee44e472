"""Noticing that a plan's files are no longer what they were."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from bot.domain.problem import Problem
from bot.hosts.files.snapshots import label
from bot.runs import journal
from bot.runs.environment import Environment
from bot.runs.run import Entry, Progress, Purpose, Run
from bot.runs.spec import Changes, Spec, Task
from bot.store import snapshots as store
from bot.store.schema import Tx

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
    own = await env.database.do(_left_by_runs, run) if changed else set()
    changed = [place for place in changed if (place, now[place]) not in own]
    differences = [await env.snapshots.compare(label(*at), known[at], now[at], env.masker.mask) for at in changed]
    unchecked = [label(*place) for place in places if place not in known]
    return Drift([label(*place) for place in changed], "".join(differences), unchecked, now)


async def note_what_is_left(env: Environment, run: Run) -> None:
    """At a run's end, since its commands may have changed its files too."""
    if run.purpose is Purpose.RUN and any(entry.task.changes is Changes.ANYTHING for entry in run.steps):
        await remember(env, f"left:{run.id}", watched(run.spec, run.spec.tasks))


async def is_as_left(env: Environment, run: Run, entry: Entry) -> bool:
    """Whether the entry's file holds just what a run that carried it out left there."""
    place, own = (entry.task.host, entry.task.path), await env.database.do(_left_by_runs, run, entry)
    return bool(own) and (place, await env.snapshots.fingerprint(*place)) in own


def _left_by_runs(tx: Tx, run: Run, done: Entry | None = None) -> set[tuple[Place, str]]:
    left: set[tuple[Place, str]] = set()
    for other in journal.of_plan(tx, run.slug):
        if other.purpose is not Purpose.RUN or other.spec.digest != run.spec.digest:
            continue
        if not done or other.entries[done.position].progress is Progress.DONE:
            left |= {((each.task.host, each.task.path), each.left) for each in other.steps if each.left}
            left |= set(store.remembered(tx, f"left:{other.id}").items())
    return left
