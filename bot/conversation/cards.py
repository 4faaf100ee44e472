"""Filing a plan, and putting its card in front of a person."""

import asyncio
import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.alerts import updates
from bot.approvals.record import CARD, covered_before, note_shown
from bot.bus import jobs, outbox, questions
from bot.bus.questions import Choice
from bot.conversation.request import ChatServices, Request
from bot.domain.chat import Address, File
from bot.domain.markdown import paragraphs
from bot.domain.problem import Phrase, Problem
from bot.domain.work import FilePlan, ShowPlan, Work
from bot.hosts.sandbox.probe import Level
from bot.i18n.texts import Texts
from bot.plans import ledger
from bot.plans.findings import findings_on
from bot.plans.folder import PlanFolder, slugify
from bot.plans.format.parse import parse
from bot.plans.format.plan import Edit, Plan, Write
from bot.plans.hosts import as_configured
from bot.plans.ledger import WAITING, PlanRecord
from bot.runs.card import card
from bot.runs.spec import Spec
from bot.store import archive, audit, conversations, locks, people, transcripts
from bot.store.schema import Tx

PROBE_SECONDS = 5
MOST_FINDINGS = 30


@dataclass(frozen=True)
class OnDisk:
    """A plan as its file has it now."""

    plan: Plan
    spec: Spec
    chat: ChatServices

    def record(self, tx: Tx) -> PlanRecord:
        """A text that the file has lost since it was read must not come back as a new revision."""
        locks.plan(tx, slug := self.spec.slug)
        if (known := ledger.get(tx, slug)) and known.digest != self.spec.text_digest:
            self.chat.services.mirrors["plans"].catch_up(tx)
            if ledger.digest_of(self.chat.folder.read(slug)) != self.spec.text_digest:
                raise Problem("plans.changed", slug=slug)
        return ledger.record(tx, self.spec.slug, self.spec.text, self.spec.title)


async def read_plan(chat: ChatServices, slug: str) -> OnDisk:
    def read() -> OnDisk:
        text = chat.folder.read(slug)
        try:
            return OnDisk(plan := checked(chat, text), chat.runs.compile(slug, text, plan), chat)
        except Problem as fault:
            raise Problem("chat.bad_plan", path=chat.folder.shown_path(slug), reason=fault.phrase) from None

    await chat.services.mirrors["plans"].refresh()
    return await asyncio.to_thread(read)


def checked(chat: ChatServices, text: str) -> Plan:
    """Everyone admitted can read a plan, and so can the model."""
    plan = as_configured(parse(text), chat.services.inventory)
    if chat.services.masker.mask_known(text) != text:
        raise Problem("chat.secret_in_plan", placeholder="{{secret:NAME}}")
    return plan


async def file_plan(request: Request, filing: FilePlan) -> None:
    title = (await asyncio.to_thread(parse, filing.text)).title

    def store(tx: Tx) -> ShowPlan:
        outbox.status(tx, request.address, request.texts("agent.writing"))
        made = filing.text, title, filing.slug, filing.revises
        slug = store_plan(tx, request.chat, *made, request.person.id, request.address)
        wanted = ShowPlan(slug, by_model=True)
        jobs.note(tx, request.job, wanted)
        return wanted

    await show_card(request, await request.database.do(store))


def store_plan(
    tx: Tx, chat: ChatServices, text: str, title: str, wanted_slug: str, revises: str, author: str, place: Address
) -> str:
    folder, mirror = chat.folder, chat.services.mirrors["plans"]
    mirror.catch_up(tx)
    slug = revises or _left_by_a_crash(tx, folder, wanted_slug, text)
    slug = slug or folder.create(wanted_slug, text, lambda candidate: ledger.get(tx, candidate) is not None)
    locks.plan(tx, slug)
    found = folder.read(slug) if revises and folder.path(slug).exists() else text
    if ledger.digest_of(found) != ledger.digest_of(text):
        ledger.record(tx, slug, found, title)  # a hand edit that nobody has seen yet must not vanish
    ledger.record(tx, slug, text, title, author=author, conversation=place.key)
    if revises:
        folder.replace(slug, text)
    mirror.publish(tx, slug)
    return slug


def _left_by_a_crash(tx: Tx, folder: PlanFolder, wanted_slug: str, text: str) -> str:
    """The file may have been written just before a crash took the transaction with it."""
    base = slugify(wanted_slug)
    slugs = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
    existing = itertools.takewhile(lambda slug: folder.path(slug).is_file(), slugs)
    return next((slug for slug in existing if not ledger.get(tx, slug) and folder.read(slug) == text), "")


async def show_card(request: Request, wanted: ShowPlan) -> None:
    chat, texts, is_unasked = request.chat, request.texts, wanted.name or wanted.unasked
    found = await read_plan(chat, slug := wanted.slug)
    await chat.runs.remember_files(spec := found.spec)
    levels = await _levels(chat, spec)
    findings = [each.phrase for each in await findings_on(found.plan, request.config, chat.services.inventory)]

    def look(tx: Tx) -> tuple[int, str, dict[str, str], str, str]:
        revision, previous, covered = _revision_and_last_seen(tx, request, found)
        reviser = _reviser(tx, request, slug) if revision > 1 else ""
        return revision, previous, covered, reviser, updates.card_heading(tx, slug, texts)

    revision, previous, covered, reviser, heading = await request.database.do(look)
    about = revision, chat.folder.shown_path(slug), previous, levels, findings, covered, reviser
    shown = await asyncio.to_thread(card, spec, texts, *about, was_asked_for=not heading)

    def work(tx: Tx) -> Work | None:
        if (record := ledger.get(tx, slug)) is None or record.revision != revision:
            return wanted  # it was revised while the card was being made
        if is_unasked and record.state not in WAITING:  # somebody else was quicker
            return None
        note = wanted.note or ("" if record.state in WAITING else "chat.again")
        note = note and texts(note, slug=slug, state=Phrase(f"plans.state_{record.state}"), name=wanted.name)
        if any(texts.tell(finding) not in shown.text for finding in findings):  # the card has room for only a few
            listed = [texts("plans.card_finding", finding=finding) for finding in findings[:MOST_FINDINGS]]
            more = [texts("plans.card_more", count=len(findings) - len(listed))] if findings[MOST_FINDINGS:] else []
            outbox.status(tx, request.address, "\n".join(listed + more))
        if wanted.by_model:
            conversations.change(tx, request.address, held_by=slug)
        note_shown(tx, record, spec.digest, spec.covered)
        archive.keep(tx, "plan", slug, spec.text)
        close_questions(tx, request, spec)
        before, choices = conversations.get(tx, request.address), card_choices(found.plan, texts)
        if wanted.at:
            note += " " + texts("chat.wanted_time", time=datetime.fromtimestamp(wanted.at, request.config.zone))
            choices.insert(2, Choice("schedule", texts.plain("chat.button_schedule")))
        text = paragraphs(note, heading, shown.text)
        ask(tx, request, record, spec, "card", text, choices, shown.file, wanted.at)
        updates.refresh_for_plan(tx, request.config, slug)
        if is_unasked:  # what they type next may well be about something of their own
            outbox.move_on(tx, request.address)
            own = before.plan if before.earlier_mode else before.plan or slug
            conversations.change(tx, request.address, plan=own, plan_in_focus=False, awaiting_task=before.awaiting_task)
        if wanted.name:
            transcripts.post_mail(tx, before.session, f"[The user has been asked to approve the plan {slug}.]")
        return None

    await request.commit(work)


def ask(
    tx: Tx,
    request: Request,
    record: PlanRecord,
    spec: Spec,
    form: str,
    text: str,
    choices: Sequence[Choice],
    file: File | None = None,
    at: float = 0,
    words: str = "",
) -> None:
    """Every such question is tied to one spec of one plan. Its `form` says what a bare "yes" means."""
    subject = {"digest": spec.digest, "revision": record.revision, "form": form, "at": at, "words": words}
    subject["person"] = request.person.id
    questions.ask(tx, request.address, CARD, text, choices, topic=record.slug, subject=subject, file=file)
    conversations.change(tx, request.address, plan=record.slug, plan_in_focus=True, awaiting_task=False)


def run_or_save(texts: Texts) -> list[Choice]:
    return [Choice("run", texts.plain("chat.button_run"), "primary"), Choice("save", texts.plain("chat.button_save"))]


def card_choices(plan: Plan, texts: Texts) -> list[Choice]:
    choices = [
        *run_or_save(texts),
        Choice("change", texts.plain("chat.button_change"), dialog=texts.plain("chat.what_to_change")),
        Choice("reject", texts.plain("chat.button_reject"), "danger"),
        Choice("show", texts.plain("chat.button_show")),
    ]
    if any(isinstance(step.action, Write | Edit) for step in plan.steps):
        choices.append(Choice("rehearse", texts.plain("chat.button_rehearse")))
    if len(plan.steps) > 1:
        choices.append(Choice("review", texts.plain("chat.button_review")))
    if any(step.action is None for step in plan.steps):
        choices.append(Choice("orchestrate", texts.plain("chat.button_orchestrate")))
    return choices


def close_questions(tx: Tx, request: Request, spec: Spec, answer: str = questions.WITHDRAWN) -> None:
    """Take away the plan's buttons here, and elsewhere too unless they are for this spec."""
    for question in questions.unanswered(tx, kind=CARD, topic=spec.slug):
        if question.address == request.address or question.subject["digest"] not in spec.digests:
            questions.close(tx, question, answer)


def _revision_and_last_seen(tx: Tx, request: Request, found: OnDisk) -> tuple[int, str, dict[str, str]]:
    record = found.record(tx)
    here = questions.newest(tx, request.address, CARD, record.slug)
    revision = here.subject["revision"] if here else ledger.last_shown(tx, record.slug)
    differs = revision and revision != record.revision
    covered = covered_before(tx, record.slug, here.subject["digest"] if here else None)
    return record.revision, ledger.text_of(tx, record.slug, revision or 0) if differs else "", covered or {}


def _reviser(tx: Tx, request: Request, slug: str) -> str:
    """Nobody if the reader made the revision, in a chat of their own."""
    person = audit.last_person(tx, slug, ("revised",))
    if not person:
        return request.texts.plain("plans.card_by_hand")
    return "" if people.get(tx, person).place == request.address.key else people.name_of(tx, person)


async def _levels(chat: ChatServices, spec: Spec) -> dict[str, Phrase]:
    """Of the hosts on which the kernel did not keep planning read-only. A group's first host stands for it."""
    levels: dict[str, Phrase] = {}

    async def probe(host: str) -> None:
        with contextlib.suppress(Problem, TimeoutError):
            async with asyncio.timeout(PROBE_SECONDS):
                if (level := await chat.services.shell.level(host)) is not Level.ENFORCED:
                    levels[host] = level.phrase

    await asyncio.gather(*map(probe, {stage.hosts[0] for stage in spec.stages}))
    return levels
