"""What a job can be. Each kind is a frozen dataclass, stored as JSON under its `kind`, and has one handler.

A stored kind may gain fields with defaults. Any other change needs a migration.
"""

from dataclasses import dataclass
from typing import ClassVar, dataclass_transform

from bot.domain.chat import Inbound, Outbound


@dataclass_transform(frozen_default=True)
class Work:
    KIND: ClassVar[str]

    def __init_subclass__(cls, *, kind: str) -> None:
        cls.KIND = kind
        dataclass(frozen=True)(cls)


class Received(Inbound, Work, kind="message"):
    begun: bool = False  # it is a person's own command, which has started and must not start again
    steers: str = ""  # the person whose running turn may take it in


class Deliver(Work, kind="deliver"):
    message: Outbound
    sent: int = 0  # parts that the platform has taken
    failures: int = 0  # in a row
    surprises: int = 0  # failures that the channel has no name for


class FilePlan(Work, kind="file_plan"):
    text: str
    slug: str  # the wanted one
    revises: str
    person: str


class ShowPlan(Work, kind="show_plan"):
    slug: str
    note: str = ""  # the key of a line to put before the card
    by_model: bool = False
    name: str = ""  # of the colleague on whose behalf it comes, unasked
    at: float = 0  # when they would like it to run
    unasked: bool = False  # it comes on an alert's behalf


class Investigated(Work, kind="investigated"):
    incident: int
    subagent: str
    text: str
    ok: bool
    filing: FilePlan | None = None


class OfferButton(Work, kind="offer_button"):
    action: str  # "undo" or "stop"
    slug: str


class StepTurnEnded(Work, kind="step_turn_ended"):
    task: str
    summary: str
    ok: bool
