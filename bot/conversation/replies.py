"""Typed answers about a plan. Only the grammar's reading acts; a guess, or a model's, can only bring up a button."""

import asyncio
import re

from bot.agent.consent import PERMISSION
from bot.agent.side_requests import side_request
from bot.approvals.record import CARD
from bot.bus import outbox, questions
from bot.bus.questions import Question
from bot.conversation import buttons, offers, schedule
from bot.conversation.approval import Decision, Wish, decide, was_seen
from bot.conversation.choosing import decide_unnamed, waiting_here
from bot.conversation.commands import changes
from bot.conversation.request import Request
from bot.domain.problem import Problem
from bot.i18n.catalog import shipped
from bot.plans import ledger
from bot.plans.ledger import WAITING
from bot.plans.replies.grammar import Intent
from bot.plans.replies.guess import Meaning, guess
from bot.plans.replies.reader import Answer, read_answer
from bot.runs import journal, transitions
from bot.store import transcripts
from bot.store.schema import Tx
from bot.tools.asking import CHOICE

_SAYS_PLAN = re.compile(r"\bpl[aá]n|план", re.IGNORECASE)
_OTHER_SCRIPT = re.compile(r"[^\W\u0000-\u024f\u0400-\u04ff]")
_PLAN_FILE = re.compile(r"workspace/plans/([^/\n]+?\.md)", re.IGNORECASE)
_WISHES = {
    Intent.RUN: Wish.RUN,
    Intent.MAYBE_RUN: Wish.RUN,
    Intent.LATER: Wish.SCHEDULE,
    Intent.SAVE: Wish.SAVE,
    Intent.REJECT: Wish.REJECT,
}
_MEANING_OF_YES = {"run_now": Wish.RUN, "save": Wish.SAVE, "reject": Wish.REJECT}  # by the question's form
_ABOUT_A_RUN = (transitions.QUESTION, offers.UNDO, offers.STOP)


async def answer(request: Request, text: str, latest: Question | None) -> bool:
    """Returns whether the words were such an answer. If not, they go to the model."""
    read = read_answer(text)
    if latest and not (read.plan or _SAYS_PLAN.search(text)) and _takes_a_button(read.intent, latest):
        # A status leaves that question the last thing said.
        await request.commit(lambda tx: outbox.status(tx, request.address, request.texts("chat.use_button")))
        return True
    understood = read.intent is not Intent.OTHER and await _by_grammar(request, text, read, latest)
    return understood or await _by_guess(request, text, latest)


def _takes_a_button(intent: Intent, question: Question) -> bool:
    """After "Reject it?", the words "yes, do it" must not run it."""
    if question.kind == CARD:
        return intent in (Intent.RUN, Intent.MAYBE_RUN) and question.subject["form"] in ("save", "reject")
    return intent in (Intent.YES, Intent.RUN, Intent.MAYBE_RUN) and question.kind not in (CHOICE, PERMISSION)


async def _by_guess(request: Request, text: str, latest: Question | None) -> bool:
    conversation = request.conversation
    if conversation.awaiting_task or (latest and latest.kind not in (CARD, *_ABOUT_A_RUN)):
        return False
    if not (conversation.plan or conversation.editor):
        return False
    possible, words = await request.database.do(_possible, request), _for_model(request, text)
    meaning = await asyncio.to_thread(guess, text, *possible)
    if meaning is Meaning.STOP:
        await request.commit(lambda tx: offers.stop(tx, request.address, possible[meaning], words, request.person.id))
    elif meaning is Meaning.UNDO:
        await request.commit(lambda tx: offers.undo(tx, request, possible[meaning], words))
    elif meaning in possible:
        await decide(request, possible[meaning], Decision(Wish[meaning.name], sure=False, words=words))
    return meaning in possible


def _for_model(request: Request, text: str) -> str:
    return request.inbound.for_model if request.inbound else text


def _possible(tx: Tx, request: Request) -> dict[Meaning, str]:
    """What words could mean just now, each with the plan that it would be about."""
    conversation = request.conversation
    if running := [run.slug for run in journal.under_way(tx) if run.address == request.address]:
        return {Meaning.STOP: running[0]}
    cards = questions.unanswered(tx, request.address, kind=CARD)
    plan = ledger.get(tx, cards[0].topic if cards else conversation.plan)
    if plan and plan.state in WAITING and (conversation.plan_in_focus or not _model_asked(tx, request)):
        is_theirs = request.person.id == plan.author or request.chat.people.may_approve(request.person, plan.author)
        is_at_hand = conversation.plan_in_focus or cards
        if is_theirs and is_at_hand:
            return dict.fromkeys((Meaning.RUN, Meaning.SAVE, Meaning.REJECT), plan.slug)
    return {} if (target := changes.changed_last(tx, request)) is None else {Meaning.UNDO: target}


def _model_asked(tx: Tx, request: Request) -> bool:
    last = transcripts.last(tx, request.conversation.session)
    return bool(last and "?" in last.text[-200:])


async def _by_grammar(request: Request, text: str, read: Answer, latest: Question | None) -> bool:
    slug = request.chat.folder.resolve(read.plan) if read.plan else _replied_to(request)
    if read.plan and not slug:
        if read.plan.lower().endswith(".md"):
            raise Problem("chat.no_such_plan", name=read.plan)
        return False
    names_plan = bool(slug or _SAYS_PLAN.search(text))
    if latest and latest.kind == CARD and slug not in (None, latest.topic):
        latest = None  # they mean another plan than the one just asked about
    if latest and latest.kind == PERMISSION and not names_plan:
        return await _permission(request, read, latest)
    if read.intent in _WISHES:
        asked_something_else = (latest and latest.kind != CARD) or request.conversation.awaiting_task
        about_a_time = bool(latest and latest.subject.get("at"))  # then "yes, do it" may well mean at that time
        sure = read.intent is not Intent.MAYBE_RUN and not (about_a_time and read.intent is Intent.RUN)
        return (names_plan or not asked_something_else) and await _wish(request, read, slug, names_plan, sure)
    if latest and latest.kind == CARD:
        return await _after_question(request, text, read, latest)
    if read.intent is Intent.YES and names_plan and not (latest and latest.kind == CHOICE):
        assent = Decision(Wish.ASSENT)
        await (decide(request, slug, assent) if slug else decide_unnamed(request, assent))
        return True
    return False


def _replied_to(request: Request) -> str | None:
    """The plan whose card the message is a reply to. A card names its file last."""
    names = _PLAN_FILE.findall(request.inbound.quoted if request.inbound else "")
    return request.chat.folder.resolve(names[-1]) if names else None


async def _wish(request: Request, read: Answer, slug: str | None, names_plan: bool, sure: bool) -> bool:
    if not names_plan and not request.conversation.plan_in_focus:
        # "Go ahead" after other talk most likely answers that talk.
        if await request.database.read(_model_asked, request) or not await request.database.read(waiting_here, request):
            return False
        sure = False
    decision = Decision(_WISHES[read.intent], sure=sure and request.firsthand)
    if decision.wish is Wish.SCHEDULE:
        decision = await schedule.schedule_for(request, read.when)
    await (decide(request, slug, decision) if slug else decide_unnamed(request, decision))
    return True


async def _after_question(request: Request, text: str, read: Answer, question: Question) -> bool:
    form = question.subject["form"]
    run_now = form == "run_now"
    if read.intent is Intent.YES and question.subject["at"]:
        decision = Decision(Wish.SCHEDULE, at=question.subject["at"])
    elif read.intent is Intent.YES:
        sure = request.firsthand or form != "reject"
        decision = Decision(_MEANING_OF_YES.get(form, Wish.ASSENT), sure=sure)
    elif read.intent is Intent.NO and run_now:
        decision = Decision(Wish.SAVE)
    elif read.intent is Intent.NO:
        await request.reply(request.texts("chat.after_no"))
        return True
    elif wish := await _judged(request, text):
        decision = Decision(wish, sure=False, words=_for_model(request, text))
    else:
        return False
    await decide(request, question.topic, decision)
    return True


async def _judged(request: Request, text: str) -> Wish | None:
    """Only for the languages that neither the grammar nor the guess knows."""
    if request.conversation.language in shipped() and not _OTHER_SCRIPT.search(text):
        return None
    try:
        model = request.services.roster.get("summary", request.conversation.model)
        verdict = "" if model.small else await side_request(request.services, model, "judge", text, request.new_turn())
    except Problem:
        return None  # the turn that follows meets the same trouble, and reports it
    return {"run": Wish.RUN, "save": Wish.SAVE, "reject": Wish.REJECT}.get(verdict.lower().strip(" .\"'`*"))


async def _permission(request: Request, read: Answer, question: Question) -> bool:
    choice = {Intent.YES: "allow", Intent.RUN: "allow", Intent.NO: "deny", Intent.REJECT: "deny"}.get(read.intent)
    if not choice:
        return False
    if request.firsthand and await request.database.read(was_seen, request, question):
        await buttons.permission(request, question, choice)
    else:
        await request.reply(request.texts("chat.use_button"))
    return True
