"""Bringing a plan to those who must approve it, and their decision back to where it was made."""

import time

from bot.approvals import record
from bot.bus import jobs, outbox
from bot.conversation import language
from bot.conversation.request import Request, texts_for
from bot.domain.chat import TERMINAL, Address, Sender
from bot.domain.work import ShowPlan, Work
from bot.plans.ledger import PlanRecord
from bot.store import conversations, people
from bot.store.schema import Tx

REMIND_SECONDS = 600  # tapping again and again must not ring their phones each time


class AskApprover(Work, kind="ask_approver"):
    slug: str
    account: str
    note: str  # the key of the line above their card
    person: str  # who asks
    at: float = 0  # the time that they would like


def ask_approvers(tx: Tx, request: Request, plan: PlanRecord, note: str, at: float, *, second: bool) -> str:
    """Send the card to everyone else who may approve. Returns what to say about that, or "" if there is nobody."""
    team, asked = request.chat.people, dict[str, Sender]()
    for person in sorted(team.everyone(), key=lambda each: each.id):
        if person.id != request.person.id and team.may_approve(person, plan.author, second=second):
            for sender in filter(team.admit, team.accounts(person.id)):
                if sender.id != "*" and sender.platform != TERMINAL:
                    asked.setdefault(person.id, sender)
    for name, sender in asked.items():
        if jobs.first_sight(
            tx, f"asked:{plan.slug}:{plan.revision}:{note}:{at}:{name}:{time.time() // REMIND_SECONDS}"
        ):
            # On their platform, whose workers may be others than ours.
            asking = AskApprover(plan.slug, sender.account, note, request.person.id, at)
            jobs.post(tx, Address(sender.platform, sender.id), AskApprover.KIND, asking)
    known = [name for name in asked if people.get(tx, name).place]
    groups = {"chat.card_sent": known, "chat.card_may_not_arrive": [name for name in asked if name not in known]}
    return " ".join(request.texts(key, names=people.names_of(tx, each)) for key, each in groups.items() if each)


async def bring_card(request: Request, asking: AskApprover) -> None:
    sender = Sender(*asking.account.split(":", 1))
    if not (person := request.chat.people.admit(sender)):
        return
    known = (await request.database.read(people.get, person.id)).place
    place = Address.parse(known) if known else await request.chat.channels[sender.platform].private_chat(sender.id)

    def work(tx: Tx) -> None:
        if place:
            if not conversations.get(tx, place).language_source:
                conversations.change(tx, place, language=language.for_stranger(sender, request.config))
            name = people.name_of(tx, asking.person)
            jobs.post(tx, place, jobs.INBOX, ShowPlan(asking.slug, asking.note, name=name, at=asking.at))

    await request.commit(work)


def tell_others(tx: Tx, request: Request, plan: PlanRecord, key: str, *, quietly: bool = False) -> None:
    """Of a decision, wherever somebody else has made or approved the plan."""
    places = record.places_of_others(tx, plan.slug, plan.revision, request.person.id)
    places += [Address.parse(plan.conversation)] if plan.conversation and plan.author != request.person.id else []
    for place in dict.fromkeys(places):
        if place != request.address and place.route == place.platform:
            text = texts_for(tx, place)(key, slug=plan.slug, name=people.name_of(tx, request.person.id))
            (outbox.status if quietly else outbox.say)(tx, place, text)
