"""What the bot has seen of each person: their name, and where to find them."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.store import settings
from bot.store.schema import Tx, dump, load


@dataclass(frozen=True)
class Contact:
    name: str = ""
    place: str = ""  # the private conversation in which they wrote last


def get(tx: Tx, person: str) -> Contact:
    return load(Contact, settings.peek(tx, f"person:{person}", {}))


def note(tx: Tx, seen: Sequence[tuple[str, Contact]]) -> None:
    """Each with its person, oldest first. What is blank stays as it was."""
    stored, changed = settings.get_all(tx, [f"person:{person}" for person, _ in seen]), {}
    for person, contact in seen:
        known = load(Contact, stored.get(key := f"person:{person}", {}))
        if (now := Contact(" ".join(contact.name.split())[:60] or known.name, contact.place or known.place)) != known:
            stored[key] = changed[key] = dump(now)
    settings.put_all(tx, changed)


def name_of(tx: Tx, person: str) -> str:
    """The config's name for them, else the platform's. The audit log keeps ids, since anyone can take any name."""
    return (get(tx, person).name or person) if ":" in person else person


def names_of(tx: Tx, people: tuple[str, ...] | list[str]) -> str:
    return ", ".join(name_of(tx, person) for person in people)
