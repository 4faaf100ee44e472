"""What the allow-list says about a command line."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from bot.domain.problem import Phrase


class Access(IntEnum):
    FILES = 0  # the strict sandbox is enough
    SOCKETS = 1  # needs a daemon or the network; file protection stays
    PRIVILEGED = 2  # needs Landlock lifted or a capability


@dataclass(frozen=True)
class Verdict:
    """A line that is not `read_only` is unknown rather than harmful, and gets neither access nor sudo."""

    read_only: bool
    access: Access
    sudo: bool
    reason: Phrase
    hint: str = ""  # for the model: what to use instead


class Refusal(Exception):
    """Ends a classification at the first thing that is not known to be a read."""

    def __init__(self, key: str, hint: str = "", /, **values: Any) -> None:
        super().__init__(key)
        self.reason, self.hint = Phrase(key, **values), hint
