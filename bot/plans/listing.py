"""What the ledger knows of each plan, set against the files on disk. Listing plans needn't load the database layer."""

import hashlib
from dataclasses import dataclass

from bot.domain.problem import Phrase, Problem
from bot.plans.folder import PlanFolder
from bot.plans.format.characters import normalised
from bot.plans.format.parse import parse
from bot.plans.format.plan import State


@dataclass(frozen=True)
class PlanRecord:
    slug: str
    title: str
    state: State
    revision: int
    digest: str
    author: str  # "" for a hand-written plan
    conversation: str
    updated_at: float


def digest_of(text: str) -> str:
    return hashlib.sha256(normalised(text).encode(errors="surrogatepass")).hexdigest()


@dataclass(frozen=True)
class Listed:
    slug: str
    title: str
    state: State
    revision: int
    author: str
    updated_at: float
    problem: Phrase | None = None  # why the file can't be used


def listing(folder: PlanFolder, records: list[PlanRecord]) -> list[Listed]:
    """Newest first. It reads every file, and records nothing."""
    known = {record.slug: record for record in records}
    found = [listed(folder, slug, known.get(slug)) for slug in dict.fromkeys([*known, *folder.slugs()])]
    return sorted(found, key=lambda plan: -plan.updated_at)


def listed(folder: PlanFolder, slug: str, record: PlanRecord | None) -> Listed:
    """A hand-written or edited file is pending, under the revision that it will get."""
    try:
        text = folder.read(slug)
    except Problem as problem:
        return (
            _recorded(record, problem.phrase) if record else Listed(slug, "", State.PENDING, 1, "", 0, problem.phrase)
        )
    if record and (record.state is State.RUNNING or record.digest == digest_of(text)):
        return _recorded(record, None)
    revision, author = (record.revision + 1, record.author) if record else (1, "")
    edited_at = folder.path(slug).stat().st_mtime
    try:
        return Listed(slug, parse(text).title, State.PENDING, revision, author, edited_at)
    except Problem as problem:
        return Listed(slug, record.title if record else "", State.PENDING, revision, author, edited_at, problem.phrase)


def _recorded(record: PlanRecord, problem: Phrase | None) -> Listed:
    return Listed(record.slug, record.title, record.state, record.revision, record.author, record.updated_at, problem)
