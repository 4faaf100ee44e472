"""Commands about plans."""

import asyncio
import re
from datetime import datetime

from bot.approvals.record import covered_before
from bot.bus import jobs, outbox, questions
from bot.bus.questions import Choice, Question
from bot.conversation import cards, filling, schedule, turns
from bot.conversation.approval import Decision, Wish, decide
from bot.conversation.choosing import MOST_OFFERED, decide_unnamed, named, named_or_current
from bot.conversation.request import LONGEST_INLINE, Request, in_transaction
from bot.domain.chat import File
from bot.domain.markdown import Markdown, fence
from bot.domain.problem import Phrase, Problem
from bot.domain.work import ShowPlan, Work
from bot.i18n.texts import Texts
from bot.plans import ledger
from bot.plans.format.plan import State
from bot.plans.ledger import WAITING, PlanRecord
from bot.plans.listing import Listed, listing
from bot.runs.work import ScheduledRun
from bot.store.schema import Tx

LISTED = "listed"  # the kind of question whose buttons open a plan
MOST_LISTED = 20

_TIME = re.compile(r"(?:^|\s)((?:at|in)\s.+)", re.IGNORECASE | re.DOTALL)


def plan_line(record: PlanRecord | Listed, texts: Texts) -> Markdown:
    return texts("chat.plan_line", slug=record.slug, title=record.title, state=Phrase(f"plans.state_{record.state}"))


async def plan(request: Request, task: str) -> None:
    await request.commit(lambda tx: turns.begin_planning(tx, request, task))


async def plans(request: Request, _argument: str) -> None:
    texts, records = request.texts, await request.database.read(ledger.find, limit=None)
    found = await asyncio.to_thread(listing, request.chat.folder, records)
    found.sort(key=lambda plan: plan.state not in WAITING)
    lines = [
        f"- {plan_line(plan, texts)} {texts.tell(plan.problem) if plan.problem else ''}" for plan in found[:MOST_LISTED]
    ]
    if len(found) > MOST_LISTED:
        lines.append(f"\n{texts('chat.more_plans', count=len(found) - MOST_LISTED)}")
    text = "\n".join(lines) or texts("chat.no_plans")
    choices = [Choice(plan.slug, plan.slug) for plan in found[:MOST_OFFERED] if not plan.problem]

    def work(tx: Tx) -> None:
        questions.close_all(tx, request.address, LISTED)
        questions.ask(tx, request.address, LISTED, text, choices)
        outbox.move_on(tx, request.address)  # it asks nothing that words could answer

    await request.commit(work)


async def open_plan(request: Request, _listing: Question, slug: str) -> None:
    record = await request.database.read(ledger.get, slug)
    if record and record.state is State.RUNNING:
        await request.reply(request.texts("runs.already_running", slug=slug))
    else:
        await request.commit(lambda tx: ShowPlan(slug))


async def show(request: Request, name: str) -> None:
    await show_plan(request, named_or_current(request, name))


async def show_plan(request: Request, slug: str) -> None:
    found, texts = await cards.read_plan(request.chat, slug), request.texts
    file = File(f"{slug}.md", found.spec.text) if len(found.spec.text) > LONGEST_INLINE else None

    def work(tx: Tx) -> Work | None:
        record = found.record(tx)
        moved = covered_before(tx, slug, None) not in (None, found.spec.covered)
        if ledger.last_shown(tx, slug) != record.revision or (moved and record.state in WAITING):
            return ShowPlan(slug)
        line = plan_line(record, texts)
        text = line if file else f"{line}\n\n{fence(found.spec.text, 'markdown')}"
        if record.state in WAITING:
            cards.close_questions(tx, request, found.spec)
            cards.ask(tx, request, record, found.spec, "text", text, cards.card_choices(found.plan, texts), file)
        else:
            outbox.say(tx, request.address, text, file)
        return None

    await request.commit(work)


async def _decide(request: Request, name: str, decision: Decision) -> None:
    await (decide(request, named(request, name), decision) if name else decide_unnamed(request, decision))


async def approve(request: Request, name: str) -> None:
    await _decide(request, name, Decision(Wish.SAVE))


async def reject(request: Request, name: str) -> None:
    await _decide(request, name, Decision(Wish.REJECT))


async def execute(request: Request, argument: str) -> None:
    name, _, rest = argument.partition(" ")
    if request.chat.folder.resolve(argument):
        name, rest = argument, ""
    elif not request.chat.folder.resolve(name):
        time = _TIME.search(argument)
        name, rest = (argument[: time.start()], time[1]) if time else (argument, "")
    if name.lower() in ("the plan", "plan", "it", "now") and not request.chat.folder.resolve(name):
        name = ""
    at_once = rest.strip().lower() in ("", "now")
    await _decide(request, name, Decision(Wish.RUN) if at_once else await schedule.schedule_for(request, rest))


async def rehearse(request: Request, name: str) -> None:
    await rehearse_plan(request, named_or_current(request, name))


async def rehearse_plan(request: Request, slug: str) -> None:
    found = await cards.read_plan(request.chat, slug)
    await request.commit(lambda tx: request.chat.runs.rehearse(tx, request.actor, slug, found.plan))


async def verify(request: Request, name: str) -> None:
    slug = named_or_current(request, name)
    await request.commit(lambda tx: request.chat.runs.verify(tx, request.actor, slug))


async def scheduled(request: Request, _argument: str) -> None:
    waiting = sorted(await request.database.read(jobs.waiting, kind=ScheduledRun), key=lambda job: job.due)
    times = {job.read(ScheduledRun).slug: datetime.fromtimestamp(job.due, request.config.zone) for job in waiting}
    lines = [f"- {request.texts('chat.scheduled_line', slug=slug, time=time)}" for slug, time in times.items()]
    await request.reply("\n".join(lines) or request.texts("chat.nothing_scheduled"))


async def cancel(request: Request, name: str) -> None:
    question = None if name else await request.database.read(turns.value_question, request)
    await (filling.cancel(request, question) if question else _cancel_booking(request, name))


@in_transaction
def _cancel_booking(tx: Tx, request: Request, name: str) -> None:
    slug = named_or_current(request, name)
    request.chat.runs.require(tx, request.actor, slug, "cancel")
    if not request.chat.runs.hold_back(tx, request.actor, slug):
        raise Problem("chat.not_scheduled", slug=slug)
    request.say(tx, "chat.schedule_cancelled", slug=slug)
