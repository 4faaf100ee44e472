"""A stop covers every go-ahead that was sent before it, whichever of the two is handled first."""

from bot.approvals.rights import Actor
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.store import settings
from bot.store.schema import Tx


def note(tx: Tx, address: Address | None, slug: str, received_at: float, sent_at: float) -> None:
    """Without an address it holds in every conversation, and without a slug for every plan."""
    key = _key(address, slug)
    received, sent = settings.get(tx, key, (0, 0))
    settings.put(tx, key, (max(received, received_at), max(sent, min(sent_at, received_at))))


def covers(tx: Tx, address: Address, slug: str, received_at: float, sent_at: float) -> bool:
    """Whether a stop has come since the go-ahead that was given there and then."""
    keys = {_key(address, ""), _key(address, slug), _key(None, slug)}
    stops = filter(None, (settings.get(tx, key) for key in keys))
    return any(received_at <= received or sent_at < sent for received, sent in stops)


def require_none_since(tx: Tx, go_ahead: Actor, slug: str = "") -> None:
    if covers(tx, go_ahead.address, slug, go_ahead.received_at, go_ahead.sent_at):
        raise Problem("runs.stopped_since")


def _key(address: Address | None, slug: str) -> str:
    return f"stop:{slug}:{address.key if address else ''}"
