"""Bringing a plan to those who must approve it, and their decision back to where it was made."""

import time

from bot.bus import jobs, outbox
from bot.conversation import language
from bot.conversation.request import Request, texts_for
from bot.domain.chat import Address, Sender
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


def ask_approvers(tx: Tx, request: Request, plan: PlanRecord, note: str, *, second: bool) -> str:
    """Send the card to everyone else who may approve. Returns what to say about that, or "" if there is nobody."""
    team, asked = request.chat.people, dict[str, Sender]()
    for platform in (name for name in ("telegram", "slack") if getattr(request.config, name)):
        for sender in (Sender(platform, each) for each in getattr(request.config, platform).allow if each != "*"):
            if (person := team.admit(sender)) and team.may_approve(person, plan.author, second=second):
                asked.setdefault(person.id, sender)
    asked.pop(request.person.id, None)
    for name, sender in asked.items():
        if jobs.first_sight(tx, f"asked:{plan.slug}:{plan.revision}:{note}:{name}:{time.time() // REMIND_SECONDS}"):
            # On their platform, whose workers may be others than ours.
            asking = AskApprover(plan.slug, sender.account, note, request.person.id)
            jobs.post(tx, Address(sender.platform, sender.id), AskApprover.KIND, asking)
    known = [name for name in asked if people.get(tx, name).place]
    groups = {"chat.card_sent": known, "chat.card_may_not_arrive": [name for name in asked if name not in known]}
    return " ".join(request.texts(key, names=people.names_of(tx, each)) for key, each in groups.items() if each)


async def bring_card(request: Request, asking: AskApprover) -> None:
    sender = Sender(*asking.account.split(":", 1))
    if not (person := request.chat.people.admit(sender)):
        return
    known = (await request.database.do(people.get, person.id)).place
    place = Address.parse(known) if known else await request.chat.channels[sender.platform].private_chat(sender.id)

    def work(tx: Tx) -> None:
        if place:
            if not conversations.get(tx, place).language_source:
                conversations.change(tx, place, language=language.for_stranger(sender, request.config))
            jobs.post(tx, place, jobs.INBOX, ShowPlan(asking.slug, asking.note, name=people.name_of(tx, asking.person)))

    await request.commit(work)


def tell_author(tx: Tx, request: Request, plan: PlanRecord, key: str, *, quietly: bool = False) -> None:
    """Where the plan was made, if somebody else has decided on it elsewhere."""
    home = Address.parse(plan.conversation or request.address.key)
    if home != request.address and home.route == home.platform and plan.author != request.person.id:
        text = texts_for(tx, home)(key, slug=plan.slug, name=people.name_of(tx, request.person.id))
        (outbox.status if quietly else outbox.say)(tx, home, text)
