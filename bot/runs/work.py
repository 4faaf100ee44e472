"""The jobs of runs, and those that a run hands to its conversation."""

from bot.domain.work import Work
from bot.plans.format.plan import Plan


class Advance(Work, kind="run"):
    run: int
    recover: bool = False  # only find out where it stands


class Tidy(Work, kind="run_tidy"):
    run: int


class ScheduledRun(Work, kind="scheduled_run"):
    slug: str
    digest: str
    person: str


class Verify(Work, kind="run_verify"):
    run: int
    language: str
    person: str = ""
    confirmed: bool = False  # the checks that may write were shown, and allowed


class Rehearse(Work, kind="run_rehearse"):
    slug: str
    plan: Plan
    language: str


class UndoEdits(Work, kind="run_undo_edits"):
    scope: str
    language: str
    redo: bool | None = None  # fixed by the first attempt, or a second would undo the undo
    person: str = ""


class OpenStepDue(Work, kind="open_step"):
    run: int
    slug: str
    number: int
    text: str
    person: str


class RunEnded(Work, kind="run_ended"):
    slug: str
    state: str
    receipt: str
    failure: str  # in English, for a diagnosis
    person: str


class Replan(Work, kind="replan"):
    slug: str
    difference: str
    person: str
