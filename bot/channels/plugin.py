"""What a chat platform brings: one class, named by an entry point, with its settings, identities and set-up."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from bot.bus.channel import Channel
from bot.config import platforms
from bot.config.platforms import Platform
from bot.config.schema import Config
from bot.domain.problem import Phrase, Problem

CHECK_SECONDS = 15


@dataclass(frozen=True)
class Surroundings:
    folder: Path  # the channel's own, in `state_dir`; it is for the channel to make
    menu: Callable[[], Mapping[str, Sequence[tuple[str, str]]]]  # by language: the commands, with what they do


@dataclass(frozen=True)
class Question:
    """One that `planbot init` asks."""

    key: str
    prompt: Phrase
    secret: bool = True
    doubted_by: tuple[str, ...] = ()  # the keys of the Problems after which it is asked again


class Plugin(Platform):
    """Its module is imported whenever the config names it, so the platform's library waits for these methods."""

    questions: ClassVar[tuple[Question, ...]] = ()

    @abstractmethod
    def channel(self, surroundings: Surroundings) -> Channel: ...

    @abstractmethod
    async def check(self) -> str:
        """Sign in without disturbing a running bot. Returns the bot's name, or raises a Problem."""

    @classmethod
    def introduction(cls, bundled: Callable[[str], Path]) -> Phrase | None:
        """How to get the answers to `questions`. `bundled` finds a file that comes with planbot."""
        return None

    def pairing_link(self, name: str, code: str) -> str:
        """A link that sends the code to the bot, where the platform has such links."""
        return ""


def installed() -> dict[str, type[Plugin]]:
    return {name: kind for name, kind in platforms.ranked(platforms.names()).items() if issubclass(kind, Plugin)}


def configured(config: Config) -> dict[str, Plugin]:
    return {name: part for name, part in config.platforms.items() if isinstance(part, Plugin)}


def unreachable(setting: str, error: Exception) -> Problem:
    """`setting` is the key with the platform's address, such as `slack.api_url`."""
    platform, reason = setting.partition(".")[0].title(), str(error) or type(error).__name__
    return Problem("setup.unreachable", platform=platform, reason=reason, setting=setting)
