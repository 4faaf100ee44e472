"""The one button that stops or undoes, for words that seem to ask for that."""

from bot.bus import jobs, questions
from bot.bus.questions import Choice, Question
from bot.conversation import turns
from bot.conversation.commands import changes
from bot.conversation.request import Request, in_transaction, texts_for
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.domain.turn import Turn
from bot.domain.work import OfferButton, Work
from bot.plans import ledger
from bot.runs import journal
from bot.store.schema import Tx

STOP, UNDO = "stop", "undo"  # the kinds of question. The inbox turns a tap on Stop into /stop
ELSE = "else"  # the choice that passes the words on to the model


def stop(tx: Tx, address: Address, slug: str = "", words: str = "", person: str = "") -> None:
    """With no slug, of the turn in hand."""
    texts = texts_for(tx, address)
    text = texts("chat.confirm_stop_plan", slug=slug) if slug else texts("chat.confirm_stop")
    _ask(tx, address, STOP, text, slug, words=words, person=person, work=work_in_hand(tx, address, slug))


def work_in_hand(tx: Tx, address: Address, slug: str) -> list[int]:
    """A Stop button is for this work only."""
    at_work = journal.under_way(tx, slug) if slug else jobs.waiting(tx, address, lane=jobs.INBOX, kind=Turn, limit=1)
    return [each.id for each in at_work]


def undo(tx: Tx, request: Request, slug: str, words: str = "") -> None:
    """With no slug, of the agent's edits."""
    text = request.texts("chat.confirm_undo", slug=slug) if slug else request.texts("chat.confirm_undo_edits")
    changed_at = changes.changed_at(tx, request, slug)
    _ask(tx, request.address, UNDO, text, slug, words=words, person=request.person.id, changed_at=changed_at)


def _ask(tx: Tx, address: Address, kind: str, text: str, topic: str, /, **subject: object) -> None:
    questions.close_all(tx, address, kind, topic)
    texts, names = texts_for(tx, address), [kind, ELSE] if subject["words"] else [kind]
    choices = [Choice(name, texts.plain(f"runs.choice_{name}")) for name in names]
    questions.ask(tx, address, kind, text, choices, topic=topic, subject=subject)


@in_transaction
def asked_by_model(tx: Tx, request: Request, offer: OfferButton) -> None:
    target = offer.slug or changes.changed_last(tx, request)
    if offer.action == STOP and (runs := journal.under_way(tx, offer.slug)):
        stop(tx, request.address, slug=runs[0].slug)
    elif offer.action == UNDO and target is not None and (not target or ledger.get(tx, target)):
        undo(tx, request, target)
    else:
        request.say(tx, f"chat.nothing_to_{offer.action}")


@in_transaction
def pass_on(tx: Tx, request: Request, question: Question) -> Work | None:
    if request.person.id != question.subject["person"]:
        raise Problem("runbooks.not_yours")
    return turns.begin(tx, request, question.subject["words"]) if questions.close(tx, question, ELSE) else None


@in_transaction
def stop_tapped_late(tx: Tx, request: Request, question: Question, _choice: str) -> None:
    questions.close(tx, question)
    request.say(tx, "chat.button_gone")


@in_transaction
def undo_tapped(tx: Tx, request: Request, question: Question, choice: str) -> None:
    questions.close(tx, question, choice)
    if changes.changed_at(tx, request, question.topic) == question.subject["changed_at"]:
        changes.take_back(tx, request, question.topic)
    else:  # it would undo something else than was asked about
        request.say(tx, "chat.button_gone")
