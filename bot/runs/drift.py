"""Noticing that a plan's files are no longer what they were."""

import contextlib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from bot.domain.host_names import host_ranges
from bot.domain.problem import Problem
from bot.domain.waiting import side_by_side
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
    return f"plan:{spec.slug}:{spec.text_digest}"


def watched(spec: Spec, tasks: Iterable[Task]) -> list[Place]:
    places = [(task.host, task.path) for task in tasks if task.path]
    places += [(each.host, each.path) for each in spec.dependencies]
    return [place for place in dict.fromkeys(places) if not _LOG.search(place[1])]


def remaining(run: Run) -> list[Place]:
    return watched(run.spec, (entry.task for entry in run.steps if not entry.settled))


async def remember(env: Environment, baseline: str, places: list[Place]) -> None:
    known, found = await env.database.do(store.remembered, baseline) if places else {}, {}

    async def read(place: Place) -> None:
        with contextlib.suppress(Problem):  # the run says which files it could not compare
            found[place] = await env.snapshots.fingerprint(*place)

    await side_by_side(read, (each for each in places if each not in known), env.config.limits.parallel_hosts)
    if found:
        await env.database.do(store.remember, baseline, found)


async def measure(env: Environment, run: Run, unreached: Collection[str]) -> Drift:
    """What a run of the same spec has left in a file is no drift."""
    places = remaining(run) if run.baseline and run.purpose is Purpose.RUN else []
    places = [place for place in places if place[0] not in unreached]
    known = await env.database.do(_known, run) if places else {}
    compared, limit = [place for place in places if place in known], env.config.limits.parallel_hosts
    found = await side_by_side(lambda place: env.snapshots.fingerprint(*place), compared, limit)
    now = dict(zip(compared, found, strict=True))
    changed = [place for place in now if now[place] != known[place]]
    own = await env.database.do(_left_by_runs, run) if changed else set()
    changed = [place for place in changed if (place, now[place]) not in own]
    alike: dict[tuple[str, str, str], list[str]] = {}
    for host, path in changed:
        alike.setdefault((path, known[host, path], now[host, path]), []).append(host)
    names = {key: label(host_ranges(hosts), key[0]) for key, hosts in alike.items()}
    differences = [await env.snapshots.compare(name, *key[1:], env.masker.mask) for key, name in names.items()]
    unchecked = [label(*place) for place in places if place not in known]
    return Drift(list(names.values()), "".join(differences), unchecked, now)


async def note_what_is_left(env: Environment, run: Run) -> None:
    """At a run's end, since its commands may have changed its files too."""
    if run.purpose is Purpose.RUN and any(entry.task.changes is Changes.ANYTHING for entry in run.steps):
        await remember(env, f"left:{run.id}", watched(run.spec, run.spec.tasks))


async def is_as_left(env: Environment, run: Run, entry: Entry) -> bool:
    """Whether the entry's file holds just what a run that carried it out left there."""
    place, own = (entry.task.host, entry.task.path), await env.database.do(_left_by_runs, run, entry)
    return bool(own) and (place, await env.snapshots.fingerprint(*place)) in own


def _known(tx: Tx, run: Run) -> dict[Place, str]:
    """A host that was away when the run paused is compared with what the card went by, if the run has left it alone."""
    touched = {entry.task.host for entry in run.steps if entry.tries}
    filed = {at: value for at, value in store.remembered(tx, baseline_of(run.spec)).items() if at[0] not in touched}
    return filed | store.remembered(tx, run.baseline)


def _left_by_runs(tx: Tx, run: Run, done: Entry | None = None) -> set[tuple[Place, str]]:
    left: set[tuple[Place, str]] = set()
    for other in journal.of_plan(tx, run.slug):
        if other.purpose is not Purpose.RUN or other.spec.digest not in run.spec.digests:
            continue
        if not done or other.entries[done.position].progress is Progress.DONE:
            left |= {((each.task.host, each.task.path), each.left) for each in other.steps if each.left}
            left |= set(store.remembered(tx, f"left:{other.id}").items())
    return left
