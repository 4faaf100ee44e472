"""Typed answers about a plan. Code reads them first; a model's reading can only ever bring up a button."""

import re

from bot.agent.consent import PERMISSION
from bot.agent.side_requests import side_request
from bot.approvals.record import CARD
from bot.bus.questions import Question
from bot.conversation import buttons, schedule
from bot.conversation.approval import Decision, Wish, decide, was_seen
from bot.conversation.choosing import decide_unnamed, waiting_here
from bot.conversation.request import Request
from bot.domain.problem import Problem
from bot.i18n.catalog import shipped
from bot.plans.replies.grammar import Intent
from bot.plans.replies.reader import Answer, read_answer
from bot.store import transcripts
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


async def answer(request: Request, text: str, latest: Question | None) -> bool:
    """Returns whether the words were such an answer. If not, they go to the model."""
    read = read_answer(text)
    if read.intent is Intent.OTHER:
        return False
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
        last = await request.database.do(transcripts.last, request.conversation.session)
        asked = last and "?" in last.text[-200:]
        if asked or read.intent is Intent.REJECT or not await request.database.do(waiting_here, request):
            return False
        sure = False
    if read.intent is Intent.REJECT and not request.firsthand:
        return False
    decision = Decision(_WISHES[read.intent], sure=sure)
    if decision.wish is Wish.SCHEDULE:
        decision = await schedule.schedule_for(request, read.when)
    await (decide(request, slug, decision) if slug else decide_unnamed(request, decision))
    return True


async def _after_question(request: Request, text: str, read: Answer, question: Question) -> bool:
    run_now = question.subject["form"] == "run_now"
    if read.intent is Intent.YES and question.subject["at"]:
        decision = Decision(Wish.SCHEDULE, at=question.subject["at"])
    elif read.intent is Intent.YES:
        decision = Decision(Wish.RUN if run_now else Wish.ASSENT)
    elif read.intent is Intent.NO and run_now:
        decision = Decision(Wish.SAVE)
    elif read.intent is Intent.NO:
        await request.reply(request.texts("chat.after_no"))
        return True
    elif await _judged_as_approval(request, text):
        decision = Decision(Wish.RUN, sure=False)
    else:
        return False
    await decide(request, question.topic, decision)
    return True


async def _judged_as_approval(request: Request, text: str) -> bool:
    """Only for words that the grammar can't know. In a shipped language, what it doesn't know is feedback."""
    if request.conversation.language in shipped() and not _OTHER_SCRIPT.search(text):
        return False
    try:
        model = request.services.roster.get("summary", request.conversation.model)
        verdict = "" if model.small else await side_request(request.services, model, "judge", text, request.new_turn())
    except Problem:
        return False  # the turn that follows meets the same trouble, and reports it
    return verdict.lower().strip(" .\"'`*") in ("run", "save")


async def _permission(request: Request, read: Answer, question: Question) -> bool:
    choice = {Intent.YES: "allow", Intent.RUN: "allow", Intent.NO: "deny", Intent.REJECT: "deny"}.get(read.intent)
    if not choice:
        return False
    if request.firsthand and await request.database.do(was_seen, request, question):
        await buttons.permission(request, question, choice)
    else:
        await request.reply(request.texts("chat.use_button"))
    return True
