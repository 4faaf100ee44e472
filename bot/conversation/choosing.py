"""Which plan a person means when they name none."""

from dataclasses import replace

from bot.approvals.record import CARD
from bot.bus import questions
from bot.bus.questions import Choice
from bot.conversation.approval import Decision, Wish, decide
from bot.conversation.request import Request
from bot.domain.problem import Phrase, Problem
from bot.domain.work import ShowPlan
from bot.plans import ledger
from bot.plans.format.plan import State
from bot.plans.ledger import WAITING, PlanRecord
from bot.store.schema import Tx

WHICH = "which"
MOST_OFFERED = 8


def named(request: Request, name: str) -> str:
    if slug := request.chat.folder.resolve(name):
        return slug
    raise Problem("chat.no_such_plan", name=name[:80])


def named_or_current(request: Request, name: str) -> str:
    if not (name or request.conversation.plan):
        raise Problem("chat.name_a_plan")
    return named(request, name) if name else request.conversation.plan


def waiting_here(tx: Tx, request: Request) -> list[PlanRecord]:
    """Straight after a card, that plan alone."""
    latest = questions.latest(tx, request.address)
    if latest and latest.kind == CARD and (record := ledger.get(tx, latest.topic)):
        return [record]
    records = ledger.find(tx, states=WAITING, conversation=request.address.key, limit=MOST_OFFERED)
    slugs = [request.conversation.plan, *(card.topic for card in questions.unanswered(tx, request.address, kind=CARD))]
    shown = (record for slug in slugs if (record := ledger.get(tx, slug)) and record.state in WAITING)
    return [*(record for record in dict.fromkeys(shown) if record not in records), *records][:MOST_OFFERED]


async def decide_unnamed(request: Request, decision: Decision) -> None:
    here = await request.database.read(waiting_here, request)
    current = await request.database.read(ledger.get, request.conversation.plan)
    conversation, rejecting = request.conversation, decision.wish is Wish.REJECT
    # Said after a run, or while a new plan is being made, "it" is not some older plan.
    plain = len(here) == 1 and (
        conversation.plan == here[0].slug or not (conversation.plan or conversation.earlier_mode)
    )
    if rejecting and current and current.state is State.RUNNING:
        await request.reply(request.texts("runs.already_running", slug=current.slug))
    elif plain or (len(here) == 1 and not rejecting):
        await decide(request, here[0].slug, replace(decision, sure=decision.sure and plain))
    elif here:
        await request.commit(lambda tx: _ask_which(tx, request, here, decision))
    elif current:
        key = "chat.already_started" if current.state is State.RUNNING else "chat.nothing_waits_but"
        await request.reply(request.texts(key, slug=current.slug, state=Phrase(f"plans.state_{current.state}")))
    else:
        await _offer_others(request, decision)


async def _offer_others(request: Request, decision: Decision) -> None:
    """A plan from another conversation is never taken for granted."""
    records = await request.database.read(ledger.find, states=WAITING)
    own = [record for record in records if request.chat.people.may_approve(request.person, record.author)]
    if len(own) == 1 and decision.wish is not Wish.REJECT:
        await request.commit(lambda tx: ShowPlan(own[0].slug, "chat.from_elsewhere"))
    elif own:
        await request.commit(lambda tx: _ask_which(tx, request, own[:MOST_OFFERED], decision))
    else:
        await request.reply(request.texts("chat.nothing_waits"))


def _ask_which(tx: Tx, request: Request, records: list[PlanRecord], decision: Decision) -> None:
    verb = {Wish.REJECT: "reject", Wish.SAVE: "approve", Wish.ASSENT: "approve"}.get(decision.wish, "run")
    text = request.texts(f"chat.which_to_{verb}")
    subject = {"wish": decision.wish.name, "at": decision.at}
    questions.ask(tx, request.address, WHICH, text, [Choice(each.slug, each.slug) for each in records], subject=subject)
