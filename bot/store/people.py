"""What the bot has seen of each person: their name, and where to find them."""

from dataclasses import dataclass

from bot.store import locks, settings
from bot.store.schema import Tx, dump, load


@dataclass(frozen=True)
class Contact:
    name: str = ""
    place: str = ""  # the private conversation in which they wrote last


def get(tx: Tx, person: str) -> Contact:
    return load(Contact, settings.peek(tx, f"person:{person}", {}))


def note(tx: Tx, person: str, name: str, place: str) -> None:
    locks.name(tx, f"person:{person}")
    known = get(tx, person)
    if (now := Contact(" ".join(name.split())[:60] or known.name, place or known.place)) != known:
        settings.put(tx, f"person:{person}", dump(now))


def name_of(tx: Tx, person: str) -> str:
    """The config's name for them, else the platform's. The audit log keeps ids, since anyone can take any name."""
    return (get(tx, person).name or person) if ":" in person else person


def names_of(tx: Tx, people: tuple[str, ...] | list[str]) -> str:
    return ", ".join(name_of(tx, person) for person in people)
