"""The jobs of runs, and those that a run hands to its conversation."""

from dataclasses import dataclass

from bot.domain.work import Work
from bot.plans.format.plan import Plan


@dataclass(frozen=True)
class Advance(Work):
    KIND = "run"
    run: int
    recover: bool = False  # only find out where it stands


@dataclass(frozen=True)
class Tidy(Work):
    KIND = "run_tidy"
    run: int


@dataclass(frozen=True)
class ScheduledRun(Work):
    KIND = "scheduled_run"
    slug: str
    digest: str
    person: str


@dataclass(frozen=True)
class Verify(Work):
    KIND = "run_verify"
    run: int
    language: str
    person: str = ""
    confirmed: bool = False  # the checks that may write were shown, and allowed


@dataclass(frozen=True)
class Rehearse(Work):
    KIND = "run_rehearse"
    slug: str
    plan: Plan
    language: str


@dataclass(frozen=True)
class UndoEdits(Work):
    KIND = "run_undo_edits"
    scope: str
    language: str
    redo: bool | None = None  # fixed by the first attempt, or a second would undo the undo
    person: str = ""


@dataclass(frozen=True)
class OpenStepDue(Work):
    KIND = "open_step"
    run: int
    slug: str
    number: int
    text: str
    person: str


@dataclass(frozen=True)
class RunEnded(Work):
    KIND = "run_ended"
    slug: str
    state: str
    receipt: str
    failure: str  # in English, for a diagnosis
    person: str


@dataclass(frozen=True)
class Replan(Work):
    KIND = "replan"
    slug: str
    difference: str
    person: str
