"""Fair shares of a worker, so that one person's flood can't hold up others."""

from collections import Counter
from collections.abc import Iterable

from bot.bus.jobs import Job
from bot.bus.queue import Offer

CROWD = 100  # below this many jobs at once, there is room for everyone
EACH = 8  # above it, what one person may have going in each kind of lane


class FairShares:
    def __init__(self, running: Iterable[Job]) -> None:
        self._taken = Counter(map(_share, running))
        self._total = self._taken.total()

    def grant(self, work: Offer) -> bool:
        if work.person and not work.stopped and self._total >= CROWD and self._taken[_share(work)] >= EACH:
            return False
        self._taken[_share(work)] += 1
        self._total += 1
        return True


def _share(work: Job | Offer) -> tuple[str, str]:
    return work.person, work.lane.partition(":")[0]
