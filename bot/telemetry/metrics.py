"""Counters, cheap enough to keep whether or not anything collects them."""

from collections import Counter

counts: Counter[tuple[str, tuple[tuple[str, str], ...]]] = Counter()


def count(name: str, amount: int = 1, /, **labels: str) -> None:
    counts[name, tuple(sorted(labels.items()))] += amount
