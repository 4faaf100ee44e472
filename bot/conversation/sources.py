"""Making a plan of a runbook or a file. The same source is always the same plan, in a new revision."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bot.approvals.rights import Actor
from bot.bus import jobs, questions
from bot.conversation.cards import checked
from bot.conversation.request import ChatServices
from bot.domain.problem import Problem
from bot.integrations.git import Repository
from bot.plans import ledger
from bot.plans.folder import PlanFolder, slugify
from bot.plans.format.parameters import with_values
from bot.plans.format.plan import State
from bot.policy.secrets import has_mask
from bot.runs import journal, transitions
from bot.store import settings
from bot.store.schema import Tx

GIT_SECONDS = 10
_SLUGS = "plans_by_source"


@dataclass(frozen=True)
class Source:
    file: Path
    key: str  # names it for good; "" for a saved plan, which is its own source
    text: str

    @classmethod
    def saved(cls, folder: PlanFolder, name: str) -> "Source":
        return cls(folder.path(name), "" if folder.kind == "plans" else f"{folder.kind}/{name}", folder.read(name))


@dataclass(frozen=True)
class Filled:
    source: Source
    text: str
    title: str
    details: dict[str, object]  # for the audit log


async def fill(chat: ChatServices, source: Source, values: Mapping[str, str]) -> Filled:
    """Every fault of the plan or a value is raised here, before anything is stored."""
    masker, name = chat.services.masker, source.file.name
    if any(has_mask(masker.mask_known(value)) for value in values.values()):
        raise Problem("chat.secret_in_plan", placeholder="{{secret:NAME}}")
    text = await asyncio.to_thread(with_values, source.text, values)
    spec = await asyncio.to_thread(lambda: chat.runs.compile(source.file.stem, text, checked(chat, text)))
    shown = {key: masker.mask(f"{key}={value}").partition("=")[2] for key, value in spec.parameters.items()}
    details: dict[str, object] = {"source": source.key, "values": shown}
    repository = Repository(chat.services.inventory.get(""), str(source.file.parent), GIT_SECONDS)
    if source.key and (found := await repository.committed(name)):
        details |= {"commit": found[0], "uncommitted": ledger.digest_of(found[1]) != ledger.digest_of(source.text)}
    return Filled(source, text, spec.title, details)


def take_in(tx: Tx, chat: ChatServices, actor: Actor, filled: Filled) -> str:
    """Store the plan, and return its slug. Whoever runs a source becomes its plan's author."""
    folder, source, text, digest = chat.folder, filled.source, filled.text, ledger.digest_of(filled.text)
    (mirror := chat.services.mirrors["plans"]).catch_up(tx)
    slug = slug_of(tx, source) or _left_over(tx, folder, filled)
    slug = slug or folder.create(source.file.stem, text, lambda each: ledger.get(tx, each) is not None)
    known = ledger.get(tx, slug)
    half_done = questions.unanswered(tx, kind=transitions.QUESTION, topic=slug)  # a new revision would end its Retry
    in_use = known and (known.state is State.APPROVED or half_done or journal.under_way(tx, slug))
    if known and in_use and known.digest != digest:
        _require_replaceable(tx, chat, actor, known)
    found = folder.read(slug) if folder.path(slug).exists() else ""
    if not source.key and ledger.digest_of(found) not in (digest, ledger.digest_of(source.text)):
        raise Problem("plans.changed", slug=slug)
    if found and ledger.digest_of(found) != digest:
        ledger.record(tx, slug, found, filled.title)  # a hand edit that nobody has seen yet must not vanish
    author = actor.person.id if source.key or known else ""
    plan = ledger.record(tx, slug, text, filled.title, author=author, conversation=actor.address.key)
    if source.key and not (in_use and plan == known):
        plan = ledger.move(tx, plan, plan.state, author=author, conversation=actor.address.key)
    ledger.log(tx, "sourced", plan, person=actor.person.id, conversation=actor.address.key, **filled.details)
    bind(tx, source, slug)
    if ledger.digest_of(found) != digest:
        folder.replace(slug, text)
    mirror.publish(tx, slug)
    return slug


def slug_of(tx: Tx, source: Source) -> str:
    return str(settings.get(tx, _SLUGS, {}).get(source.key, "")) if source.key else source.file.stem


def bind(tx: Tx, source: Source, slug: str) -> None:
    """A plan has at most one source."""
    if source.key and slug not in (slugs := settings.get(tx, _SLUGS, {})).values():
        settings.put(tx, _SLUGS, slugs | {source.key: slug})


def _require_replaceable(tx: Tx, chat: ChatServices, actor: Actor, plan: ledger.PlanRecord) -> None:
    if journal.under_way(tx, plan.slug):
        raise Problem("runs.already_running", slug=plan.slug)
    if any(not job.stopped for job in jobs.waiting(tx, lane=f"later:{plan.slug}")):
        raise Problem("runbooks.is_scheduled", slug=plan.slug)
    if not (actor.person.owner or actor.person.id == plan.author or chat.people.may_approve(actor.person, plan.author)):
        raise Problem("runbooks.is_approved", slug=plan.slug)


def _left_over(tx: Tx, folder: PlanFolder, filled: Filled) -> str:
    """A copy of this very text that is nobody's: a crash or an older release may have left it."""
    bound, base = settings.get(tx, _SLUGS, {}).values(), slugify(filled.source.file.stem)
    for slug in (each for each in folder.slugs() if each.startswith(base) and each not in bound):
        with suppress(Problem):
            if not ledger.author_of(tx, slug) and ledger.digest_of(folder.read(slug)) == ledger.digest_of(filled.text):
                return slug
    return ""
