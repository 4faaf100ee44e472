"""What each button does. A tap's data proves nothing: the person's right and the question's state are checked here."""

from dataclasses import replace

from bot.agent.consent import HOST_KEY, PERMISSION
from bot.alerts import updates
from bot.approvals import stops, two_person
from bot.approvals.record import CARD
from bot.bus import questions
from bot.bus.questions import Question
from bot.conversation import filling, offers, turns
from bot.conversation.approval import Decision, Wish, decide
from bot.conversation.choosing import WHICH
from bot.conversation.commands import adding, incidents
from bot.conversation.commands.plans import LISTED, open_plan, rehearse_plan, show_plan
from bot.conversation.request import Request, in_transaction
from bot.conversation.turns import OFFER
from bot.domain.chat import Inbound
from bot.domain.problem import Problem
from bot.domain.turn import Turn
from bot.domain.work import ShowPlan, Work
from bot.store import audit, conversations, transcripts
from bot.store.schema import Tx, load
from bot.tools.asking import CHOICE

_STARTED = "run"


async def answer(request: Request, inbound: Inbound) -> None:
    found = await request.database.read(questions.tapped, inbound.tap)
    if not found or found[0].address != request.address:
        await request.reply(request.texts("chat.button_gone"))
        return
    question, choice = found
    if choice == offers.ELSE and "words" in question.subject:
        await offers.pass_on(request, question)
    elif question.kind == CARD:
        await _plan(request, question, choice, inbound.text)
    elif question.answer is not None:
        await request.reply(request.texts("chat.button_gone"))
    elif not request.firsthand and question.kind not in (CHOICE, OFFER, LISTED):
        await request.reply(request.texts("chat.tap_again"))
    else:
        await _HANDLERS[question.kind](request, question, choice)


async def _plan(request: Request, question: Question, choice: str, words: str) -> None:
    slug = question.topic
    if choice == "show":
        await show_plan(request, slug)
    elif choice == "rehearse":
        await rehearse_plan(request, slug)
    elif choice == "change":
        await request.commit(lambda tx: turns.begin_planning(tx, request, words, slug))
    elif question.answer == _STARTED:
        await request.reply(request.texts("chat.already_started", slug=slug))
    elif question.answer is None:
        await decide(request, slug, Decision(Wish[choice.upper()], question, at=question.subject["at"]))
    elif question.answer == "save" and choice == "run":  # the buttons were still showing, and the text is checked
        await decide(request, slug, Decision(Wish.RUN, question))
    else:
        await request.reply(request.texts("chat.card_gone", slug=slug))


async def _which(request: Request, question: Question, slug: str) -> None:
    """Choosing by name is not seeing: a plan that this conversation has never been shown gets its card."""
    wish = Wish[question.subject["wish"]]
    seen_here = await request.database.read(questions.newest, request.address, CARD, slug)
    if seen_here or wish is Wish.REJECT:
        await decide(request, slug, Decision(wish, at=question.subject["at"]))
    else:
        await request.commit(lambda tx: ShowPlan(slug))
    await request.database.do(questions.close, question, slug)


@in_transaction
def permission(tx: Tx, request: Request, question: Question, choice: str) -> Work | None:
    turn, actor = load(Turn, question.subject["turn"]), request.actor
    host = next((grant.partition("@")[2] for grant in question.subject["grants"]), "")
    if question.subject["owner_only"]:
        request.rights.require_owner(actor, "allow")
    elif choice != "deny" or actor.person.id != turn.person:
        request.rights.require(actor, turn.person, "allow", second="first" in question.subject)
    what = {"action": question.subject["action"], "host": host, "conversation": request.address.key}
    audit.append(tx, "denied" if choice == "deny" else "allowed", person=actor.person.id, **what)
    if choice != "deny":
        stops.require_none_since(tx, actor)
        needs_two = request.rights.needed([host]) > 1
        if needs_two and not two_person.partner(tx, request.rights, actor, question, choice, turn.person):
            questions.amend(tx, question, **two_person.first_answer(actor, choice))
            request.say(tx, "chat.second_allow", host=host)
            return None
    if not questions.close(tx, question, choice):
        raise Problem("chat.button_gone")
    if choice == "deny":
        transcripts.close_open_calls(tx, turn.session, "The user denied this. Don't try to reach it another way.")
    elif choice == "session":
        allowed = conversations.get(tx, request.address).allowed
        grants = (*allowed.get(turn.person, ()), *question.subject["grants"])
        conversations.change(tx, request.address, allowed={**allowed, turn.person: grants})
    return turns.resume(tx, replace(turn, granted=choice != "deny"))


async def _choice(request: Request, question: Question, choice: str) -> None:
    await request.commit(lambda tx: turns.begin(tx, request, choice))


async def _host_key(request: Request, question: Question, choice: str) -> None:
    request.rights.require_owner(request.actor, "trust a host key")
    host, key = question.topic, question.subject["key"]
    if choice == "trust":
        await request.services.inventory.trust(host, key)

    def work(tx: Tx) -> Work | None:
        questions.close(tx, question, choice)
        if choice != "trust":
            request.say(tx, "chat.key_declined", host=host)
            return None
        audit.append(tx, "host_key_accepted", person=request.person.id, host=host, fingerprint=key)
        request.say(tx, "chat.key_accepted", host=host)
        if question.subject["resume"] and not turns.paused(tx, request.address):
            return turns.begin(tx, request, f"[The key of {host} has been accepted. Go on with the task.]")
        return None

    await request.commit(work)


async def _run(request: Request, question: Question, choice: str) -> None:
    if choice == "diagnose":  # the other buttons stay
        task = f"The run failed. Find out why, and revise the plan for what is left.\n[{question.subject['failure']}]"
        await request.commit(lambda tx: turns.begin_planning(tx, request, task, question.topic))
    else:
        await request.commit(lambda tx: request.chat.runs.answer(tx, request.actor, question, choice))


@in_transaction
def _offer(tx: Tx, request: Request, question: Question, choice: str) -> Work | None:
    questions.close(tx, question, choice)
    return turns.begin_planning(tx, request, question.subject["task"], question.topic)


_HANDLERS = {
    PERMISSION: permission,
    CHOICE: _choice,
    HOST_KEY: _host_key,
    WHICH: _which,
    OFFER: _offer,
    "run": _run,
    offers.STOP: offers.stop_tapped_late,
    offers.UNDO: offers.undo_tapped,
    LISTED: open_plan,
    turns.VALUE: filling.tapped,
    adding.ADDITION: adding.tapped,
    updates.QUESTION: incidents.tapped,
}
