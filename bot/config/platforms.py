"""What every chat platform's settings have, and finding the installed platforms by their entry points."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from typing import ClassVar

from bot.config.fields import Section, Words

GROUP = "planbot.channels"


class Platform(Section):
    """The part of a plug-in that the config needs. `bot.channels.plugin` has the rest."""

    account_shape: ClassVar[str] = r"(?!)"  # the pattern by which /addperson knows one of its ids
    chat_shape: ClassVar[str] = r"(\S+)()"  # a chat's id and its thread's, as an alert source gives them
    chat_example: ClassVar[str] = "CHAT"
    slash: ClassVar[str] = "/"  # what starts a command there
    rank: ClassVar[int] = 100  # its place in lists

    allow: Words = ()
    owners: Words | None = None
    approvers: Words | None = None

    @property
    def owner_ids(self) -> tuple[str, ...]:
        return tuple(each for each in self.allow if each != "*")[:1] if self.owners is None else self.owners

    @property
    def polls(self) -> bool:
        """Whether only one worker at a time may listen."""
        return False

    def has_threads(self, chat: str) -> bool:
        """Whether an incident there gets a thread, whose id is then its message's reference."""
        return False


def names() -> Iterator[str]:
    return (entry.name for entry in _entries())


@cache
def find(name: str) -> type[Platform] | None:
    """Imports that platform's settings, and no other's."""
    return next((entry.load() for entry in _entries() if entry.name == name), None)


def ranked(wanted: Iterable[str]) -> dict[str, type[Platform]]:
    """Those of the names that are installed platforms."""
    found = {name: kind for name in sorted(wanted) if (kind := find(name))}
    return dict(sorted(found.items(), key=lambda pair: pair[1].rank))


def _entries() -> Iterator[metadata.EntryPoint]:
    """Our own come first: no package can replace them, and finding one reads no other package's metadata."""
    yield from _own()
    yield from _others()


@cache
def _own() -> metadata.EntryPoints:
    return metadata.distribution("planbot").entry_points.select(group=GROUP)


@cache
def _others() -> list[metadata.EntryPoint]:
    return [entry for entry in metadata.entry_points(group=GROUP) if entry.name not in _own().names]
