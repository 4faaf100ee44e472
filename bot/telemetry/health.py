"""Whether the bot can hear its platforms."""

import logging
import time

log = logging.getLogger(__name__)


class Health:
    def __init__(self) -> None:
        self._heard: dict[str, float] = {}
        self._failures: dict[str, str] = {}

    def heard(self, part: str) -> None:
        self._heard[part] = time.monotonic()
        if self._failures.pop(part, None):
            log.info("%s works again", part)

    def fail(self, part: str, reason: str) -> None:
        if self._failures.get(part) != reason:
            log.error("%s: %s", part, reason)
        self._failures[part] = reason
