"""What alerts may cost in an hour, in messages and in tokens. What a person asks for is not counted."""

from bot.config.alerts import Alerts
from bot.store import incidents, spending
from bot.store.schema import Tx


def may_announce(tx: Tx, config: Alerts) -> bool:
    return incidents.count_last_hour(tx, "announced") < config.investigations_per_hour and may_investigate(tx, config)


def may_investigate(tx: Tx, config: Alerts) -> bool:
    return may_answer(tx, config) and spending.unattended_last_hour(tx) < config.tokens_per_hour


def may_answer(tx: Tx, config: Alerts) -> bool:
    """A runbook's card counts as an investigation."""
    return incidents.count_last_hour(tx, "investigating", "runbook") < config.investigations_per_hour
