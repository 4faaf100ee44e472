"""Whether the bot can hear its platforms."""

import logging
import time

from bot.i18n.texts import ENGLISH

log = logging.getLogger(__name__)

DEAF_SECONDS = 120  # a healthy listener reports at least every half minute


class Health:
    def __init__(self) -> None:
        self._heard: dict[str, float] = {}
        self._failures: dict[str, str] = {}

    def expect(self, part: str) -> None:
        """From now on, silence counts against it."""
        self._heard[part] = time.monotonic()

    def excuse(self, part: str) -> None:
        """Another worker listens there."""
        self._heard.pop(part, None)
        self._failures.pop(part, None)

    def heard(self, part: str) -> None:
        self._heard[part] = time.monotonic()
        if self._failures.pop(part, None):
            log.info("%s works again", part)

    def fail(self, part: str, reason: str) -> None:
        if self._failures.get(part) != reason:
            log.error("%s: %s", part, reason)
        self._failures[part] = reason

    @property
    def silences(self) -> dict[str, float]:
        """For how many seconds each platform that this process listens to has not been heard."""
        return {part: time.monotonic() - moment for part, moment in self._heard.items()}

    @property
    def problems(self) -> dict[str, str]:
        deaf = {part: round(seconds) for part, seconds in self.silences.items() if seconds > DEAF_SECONDS}
        return {part: ENGLISH.plain("store.deaf", seconds=seconds) for part, seconds in deaf.items()} | self._failures
