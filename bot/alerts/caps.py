"""What alerts may cost in an hour, in messages and in tokens. What a person asks for is not counted."""

import time

from bot.config.alerts import Alerts
from bot.store import incidents, spending
from bot.store.schema import Tx

SPACING_SECONDS, BURST_SECONDS = 0.5, 5


def may_announce(tx: Tx, config: Alerts) -> bool:
    return incidents.count_lately(tx, "announced") < config.investigations_per_hour and may_investigate(tx, config)


def may_investigate(tx: Tx, config: Alerts) -> bool:
    return may_answer(tx, config) and spending.unattended_last_hour(tx) < config.tokens_per_hour


def may_answer(tx: Tx, config: Alerts) -> bool:
    """A runbook's card counts as an investigation."""
    return incidents.count_lately(tx, "investigating", "runbook") < config.investigations_per_hour


def next_start(tx: Tx) -> float:
    """When the next investigation may begin. Several first looks at once would hold up the chats."""
    ahead = incidents.count_lately(tx, "investigating", seconds=BURST_SECONDS)
    return time.time() + ahead * SPACING_SECONDS if ahead else 0
