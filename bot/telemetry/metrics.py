"""Counters and timings, cheap enough to keep whether or not anything collects them."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field

Key = tuple[str, tuple[tuple[str, str], ...]]

BOUNDS = (0.005, 0.025, 0.1, 0.5, 2.0, 10.0, 60.0, 300.0, 1800.0)


@dataclass
class Timing:
    seconds: float = 0
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))


counts: Counter[Key] = Counter()
timings: defaultdict[Key, Timing] = defaultdict(Timing)


def key(name: str, /, **labels: str) -> Key:
    return name, tuple(sorted(labels.items()))


def count(name: str, /, **labels: str) -> None:
    counts[key(name, **labels)] += 1


def observe(name: str, seconds: float, /, **labels: str) -> None:
    timing = timings[key(name, **labels)]
    timing.seconds += seconds
    timing.buckets[bisect_left(BOUNDS, seconds)] += 1
