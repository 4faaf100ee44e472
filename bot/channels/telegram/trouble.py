"""Waiting out failures to receive, and naming the cause of those that last."""

import asyncio
import logging
import time
from collections import deque

from bot.bus.channel import Reception
from bot.channels.telegram.driver import WRONG_TOKEN, ApiError
from bot.channels.telegram.updates import PLATFORM
from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 15
TOLERATED = 3  # a restart overlaps with the old process for a moment, and networks hiccup
CONFLICT_WINDOW_SECONDS = 300


class Trouble:
    def __init__(self, reception: Reception) -> None:
        self._reception = reception
        self._failures = 0
        self._conflicts: deque[float] = deque(maxlen=TOLERATED + 1)
        self._reported = ""

    def over(self) -> None:
        self._failures, self._reported = 0, ""

    async def outlast(self, error: Exception) -> None:
        self._failures += 1
        if problem := self._diagnose(error):
            await self._report(ENGLISH.tell_plain(problem))
        else:
            log.info("Receiving from Telegram failed, and will be tried again: %s", error)
        pause = min(FIRST_PAUSE_SECONDS * 2 ** min(self._failures - 1, 10), LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(max(pause, error.retry_after if isinstance(error, ApiError) else 0))

    def _diagnose(self, error: Exception) -> Problem | None:
        if isinstance(error, Problem):
            return error
        if not isinstance(error, ApiError):
            return Problem("telegram.not_stored", reason=str(error) or type(error).__name__)
        if error.status in WRONG_TOKEN:
            return Problem("telegram.wrong_token")
        if error.status == 409 and error.says("webhook"):
            return Problem("telegram.webhook_in_the_way")
        if error.status == 409:
            # Two pollers take turns at succeeding, so their conflicts need not come in a row.
            self._conflicts.append(now := time.monotonic())
            lasting = len(self._conflicts) > TOLERATED and now - self._conflicts[0] < CONFLICT_WINDOW_SECONDS
            return Problem("telegram.second_poller") if lasting else None
        return Problem("telegram.unreachable", reason=str(error)) if self._failures > TOLERATED else None

    async def _report(self, reason: str) -> None:
        if reason == self._reported:
            return
        try:
            await self._reception.fail(PLATFORM, reason)
            self._reported = reason
        except Exception:
            log.error("%s", reason)
