"""A turn: one stretch of a model's work in one mode, with all that it takes to pick it up after a crash or a pause."""

from dataclasses import dataclass
from enum import StrEnum

from bot.domain.chat import Address
from bot.domain.work import FilePlan, Work


class Mode(StrEnum):
    ASK = "ask"
    PLAN = "plan"
    AGENT = "agent"
    ORCHESTRATOR = "orchestrator"
    READER = "reader"  # a read-only subagent
    WRITER = "writer"  # a subagent that may change things

    @property
    def read_only(self) -> bool:
        return self in (Mode.ASK, Mode.PLAN, Mode.READER)

    @property
    def subagent(self) -> bool:
        return self in (Mode.READER, Mode.WRITER)


class Turn(Work, kind="turn"):
    address: Address
    session: str
    mode: Mode
    person: str  # on whose behalf
    task: str  # shared with its subagents, so that one budget covers them
    subagent: str = ""
    model: str = ""  # a subagent's, where its parent chose one
    in_step: bool = False  # carrying out an open step of a plan
    rounds: int = 0
    stumbles: int = 0  # replies in a row that were empty or cut off
    granted: bool = False  # a person allowed the next open call
    started: bool = False  # the next open call changes something, and has begun
    designing: bool = False  # the status line for that phase has gone out
    recent: tuple[str, ...] = ()  # fingerprints of the last calls with their results
    looks: tuple[str, ...] = ()  # the last calls, as its status message lists them
    slot: str = ""  # that message's
    fallback: FilePlan | None = None  # what is filed if the turn ends with nothing better
    incident: int = 0  # the one that it investigates, as a subagent in Plan mode
    families: tuple[str, ...] = ()  # the tools that an investigation has loaded


@dataclass(frozen=True)
class Change:
    description: str
    ok: bool
    to_files: bool = False  # through the file tools, so that snapshots cover it


@dataclass(frozen=True)
class OpenStep:
    run: int
    slug: str
    number: int
    plan_text: str
    person: str
    task: str
    scope: str  # where its snapshots go
    mode: Mode
    changes: tuple[Change, ...] = ()
    abandoned: bool = False  # the run is about to be told
