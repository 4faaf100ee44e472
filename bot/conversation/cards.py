"""Filing a plan, and putting its card in front of a person."""

import asyncio
import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from bot.bus import outbox, questions
from bot.bus.questions import Choice
from bot.conversation.request import ChatServices, Request
from bot.domain.chat import File
from bot.domain.markdown import Markdown
from bot.domain.problem import Phrase, Problem
from bot.domain.work import FilePlan, ShowPlan, Work
from bot.i18n.texts import Texts
from bot.plans import ledger
from bot.plans.card import card
from bot.plans.claims import WAITING
from bot.plans.findings import findings_on
from bot.plans.folder import PlanFolder, slugify
from bot.plans.format.parse import parse
from bot.plans.format.plan import Plan
from bot.plans.hosts import as_configured
from bot.plans.ledger import PlanRecord
from bot.store import archive, conversations
from bot.store.schema import Tx

PLAN = "plan"  # the kind of every question that can approve one
PROBE_SECONDS = 5
MOST_FINDINGS = 30


@dataclass(frozen=True)
class OnDisk:
    """A plan as its file has it now."""

    slug: str
    text: str
    digest: str
    plan: Plan

    def record(self, tx: Tx) -> PlanRecord:
        return ledger.record(tx, self.slug, self.text, self.plan.title)


async def read_plan(chat: ChatServices, slug: str) -> OnDisk:
    def read() -> OnDisk:
        text = chat.folder.read(slug)
        try:
            return OnDisk(slug, text, ledger.digest_of(text), checked(chat, text))
        except Problem as fault:
            raise Problem("chat.bad_plan", path=chat.folder.shown_path(slug), reason=fault.phrase) from None

    return await asyncio.to_thread(read)


def checked(chat: ChatServices, text: str) -> Plan:
    """Everyone admitted can read a plan, and so can the model."""
    plan = as_configured(parse(text), chat.services.inventory)
    if chat.services.masker.mask_known(text) != text:
        raise Problem("chat.secret_in_plan", placeholder="{{secret:NAME}}")
    return plan


async def file_plan(request: Request, filing: FilePlan) -> None:
    def work(tx: Tx) -> Work:
        outbox.status(tx, request.address, request.texts("agent.writing"))
        slug = store_plan(tx, request, filing.text, filing.slug, filing.revises)
        return ShowPlan(slug, by_model=True)

    await request.commit(work)


def store_plan(tx: Tx, request: Request, text: str, wanted_slug: str, revises: str) -> str:
    folder, title = request.chat.folder, parse(text).title
    slug = revises or _left_by_a_crash(tx, folder, wanted_slug, text)
    slug = slug or folder.create(wanted_slug, text, lambda candidate: ledger.get(tx, candidate) is not None)
    if (
        revises
        and folder.path(slug).exists()
        and ledger.digest_of(found := folder.read(slug)) != ledger.digest_of(text)
    ):
        ledger.record(tx, slug, found, title)  # a hand edit that nobody has seen yet must not vanish
    ledger.record(tx, slug, text, title, author=request.person.id, conversation=request.address.key)
    if revises:
        folder.replace(slug, text)
    return slug


def _left_by_a_crash(tx: Tx, folder: PlanFolder, wanted_slug: str, text: str) -> str:
    """The file may have been written just before a crash took the transaction with it."""
    base = slugify(wanted_slug)
    slugs = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
    existing = itertools.takewhile(lambda slug: folder.path(slug).is_file(), slugs)
    return next((slug for slug in existing if not ledger.get(tx, slug) and folder.read(slug) == text), "")


async def show_card(request: Request, wanted: ShowPlan) -> None:
    chat, texts = request.chat, request.texts
    found = await read_plan(chat, wanted.slug)
    await chat.runner.remember_files(found.slug, found.digest, found.plan)
    levels = await _levels(chat, found.plan)
    findings = [each.phrase for each in await findings_on(found.plan, request.config, chat.services.inventory)]

    def work(tx: Tx) -> None:
        record = found.record(tx)
        shown = card(
            found.plan,
            texts,
            slug=found.slug,
            revision=record.revision,
            path=chat.folder.shown_path(found.slug),
            text=found.text,
            previous_text=_last_seen_text(tx, request, record),
            levels=levels,
            findings=findings,
        )
        if note := wanted.note or ("" if record.state in WAITING else "chat.again"):
            request.say(tx, note, slug=found.slug, state=Phrase(f"plans.state_{record.state}"))
        if any(texts.tell(finding) not in shown.text for finding in findings):  # the card has room for only a few
            listed = [texts("plans.card_finding", finding=finding) for finding in findings[:MOST_FINDINGS]]
            more = [texts("plans.card_more", count=len(findings) - len(listed))] if findings[MOST_FINDINGS:] else []
            outbox.say(tx, request.address, Markdown("\n".join(listed + more)))
        if wanted.by_model:
            conversations.change(tx, request.address, held_by=found.slug)
        ledger.mark_shown(tx, found.slug, found.digest)
        archive.keep(tx, "plan", found.slug, found.text)
        close_questions(tx, request, found.slug, keep_digest=found.digest)
        ask(tx, request, record, "card", shown.text, card_choices(found.plan, texts), shown.file)

    await request.commit(work)


def ask(
    tx: Tx,
    request: Request,
    record: PlanRecord,
    form: str,
    text: str,
    choices: Sequence[Choice],
    file: File | None = None,
    at: float = 0,
) -> None:
    """Every such question is tied to one text of one plan. Its `form` says what a bare "yes" means."""
    subject = {"digest": record.digest, "revision": record.revision, "form": form, "at": at}
    questions.ask(tx, request.address, PLAN, text, choices, topic=record.slug, subject=subject, file=file)
    conversations.change(tx, request.address, plan=record.slug, plan_in_focus=True, awaiting_task=False)


def run_or_save(texts: Texts) -> list[Choice]:
    return [Choice("run", texts.plain("chat.button_run"), "primary"), Choice("save", texts.plain("chat.button_save"))]


def card_choices(plan: Plan, texts: Texts) -> list[Choice]:
    choices = [
        *run_or_save(texts),
        Choice("change", texts.plain("chat.button_change"), dialog=texts.plain("chat.what_to_change")),
        Choice("reject", texts.plain("chat.button_reject"), "danger"),
        Choice("show", texts.plain("chat.button_show")),
        Choice("rehearse", texts.plain("chat.button_rehearse")),
    ]
    if len(plan.steps) > 1:
        choices.append(Choice("review", texts.plain("chat.button_review")))
    if any(step.action is None for step in plan.steps):
        choices.append(Choice("orchestrate", texts.plain("chat.button_orchestrate")))
    return choices


def close_questions(
    tx: Tx, request: Request, slug: str, answer: str = questions.WITHDRAWN, keep_digest: str = ""
) -> None:
    """Take away the plan's buttons here, and elsewhere too unless they are for `keep_digest`."""
    for question in questions.unanswered(tx, kind=PLAN, topic=slug):
        if question.address == request.address or question.subject["digest"] != keep_digest:
            questions.close(tx, question, answer)


def _last_seen_text(tx: Tx, request: Request, record: PlanRecord) -> str:
    here = questions.newest(tx, request.address, PLAN, record.slug)
    revision = here.subject["revision"] if here else ledger.last_shown(tx, record.slug)
    return ledger.text_of(tx, record.slug, revision) if revision and revision != record.revision else ""


async def _levels(chat: ChatServices, plan: Plan) -> dict[str, Phrase]:
    levels: dict[str, Phrase] = {}

    async def probe(host: str) -> None:
        with contextlib.suppress(Problem, TimeoutError):
            async with asyncio.timeout(PROBE_SECONDS):
                levels[host] = (await chat.services.shell.level(host)).phrase

    await asyncio.gather(*map(probe, {step.host for step in plan.steps}))
    return levels
