"""What a job can be. Each kind is a frozen class, stored as JSON under its `KIND`, and has one handler.

A stored kind may gain fields with defaults. Any other change needs a migration.
"""

from dataclasses import dataclass
from typing import ClassVar

from bot.domain.chat import Inbound, Outbound


class Work:
    KIND: ClassVar[str]


@dataclass(frozen=True)
class Received(Inbound, Work):
    KIND = "message"
    begun: bool = False  # it is a person's own command, which has started and must not start again


@dataclass(frozen=True)
class Deliver(Work):
    KIND = "deliver"
    message: Outbound
    sent: int = 0  # parts that the platform has taken
    failures: int = 0  # in a row
    surprises: int = 0  # failures that the channel has no name for


@dataclass(frozen=True)
class FilePlan(Work):
    KIND = "file_plan"
    text: str
    slug: str  # the wanted one
    revises: str
    person: str


@dataclass(frozen=True)
class ShowPlan(Work):
    KIND = "show_plan"
    slug: str
    note: str = ""  # the key of a line to put before the card
    by_model: bool = False


@dataclass(frozen=True)
class StepTurnEnded(Work):
    KIND = "step_turn_ended"
    task: str
    summary: str
    ok: bool
