"""Asking for a runbook's values, one at a time, and then showing its card."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from bot.bus import questions
from bot.bus.questions import Choice, Question
from bot.conversation import sources, turns
from bot.conversation.request import Request
from bot.conversation.sources import Source
from bot.domain.markdown import escape, paragraphs
from bot.domain.problem import Problem
from bot.domain.work import ShowPlan, Work
from bot.plans.folder import PlanFolder
from bot.plans.format.alert_rules import rule_of
from bot.plans.format.parameters import NAME, check_value
from bot.plans.format.parse import parse
from bot.plans.format.plan import Parameter, Plan
from bot.plans.unrolling import check_names
from bot.runs import transitions
from bot.store.schema import Tx

MOST_BUTTONS = 12
_CANCEL = ""  # no choice's place in the list
_QUOTED = r"""["“”„«](.*?)["“”»]|['‘’‚](.*?)['‘’]"""
_SETTING = re.compile(rf"""\s*({NAME})\s*=(?:\s+(?!{NAME}=))?(?:{_QUOTED}|((?!["“”„«'‘’‚])\S*))(?=\s|\Z)""", re.DOTALL)


def values_in(words: str) -> dict[str, str]:
    """Reads `version=1.4.2 note="two words"`, with a phone's quotes too."""
    values, at = {}, 0
    while words[at:].strip():
        if not (found := _SETTING.match(words, at)) or found[1].casefold() in values:
            raise Problem("runbooks.bad_setting", words=words[at:].strip()[:60])
        values[found[1].casefold()], at = "".join(filter(None, found.groups()[1:])), found.end()
    return values


def read(folder: PlanFolder, name: str) -> tuple[Source, Plan]:
    source = Source.saved(folder, name)
    try:
        check_names(plan := parse(source.text))
        for line in plan.alerts if source.key else ():
            rule_of(line)
    except Problem as fault:
        raise Problem("chat.bad_plan", path=folder.shown_path(name), reason=fault.phrase) from None
    return source, plan


async def go_on(request: Request, kind: str, name: str, given: dict[str, str]) -> None:
    try:
        await _go_on(request, PlanFolder(request.config.workspace, kind), name, given)
    except Problem:
        await request.database.do(turns.drop_value_question, request)  # or it would take the next message too
        raise


async def answer(request: Request, question: Question, text: str) -> None:
    if not request.firsthand:
        raise Problem("chat.type_it")
    quoted = re.fullmatch(_QUOTED, text := text.strip())
    inner = "".join(quoted.groups("")) if quoted else text
    await _take(request, question, text if re.search(r'["“”„«»]', inner) else inner)


async def tapped(request: Request, question: Question, choice: str) -> None:
    if request.person.id != question.subject["person"]:
        raise Problem("runbooks.not_yours")
    await (cancel(request, question) if choice == _CANCEL else _take(request, question, choice[1:]))


async def cancel(request: Request, question: Question) -> None:
    def work(tx: Tx) -> None:
        questions.close(tx, question)
        request.say(tx, "runbooks.cancelled", name=question.topic)

    await request.commit(work)


async def _take(request: Request, question: Question, value: str) -> None:
    subject = question.subject
    await go_on(request, subject["kind"], question.topic, subject["given"] | {subject["asked"]: value})


async def _go_on(request: Request, folder: PlanFolder, name: str, given: dict[str, str]) -> None:
    source, plan = await asyncio.to_thread(read, folder, name)
    await request.database.do(_require_idle, source)
    known = {each.name.casefold(): each for each in plan.parameters}
    if unknown := given.keys() - known.keys():
        raise Problem("plans.unknown_parameter", name=min(unknown), names=", ".join(known) or "-")
    values = {}
    for key, parameter in sorted(known.items(), key=lambda pair: pair[0] not in given):
        subject = {"kind": folder.kind, "given": given, "asked": key, "person": request.person.id}
        try:
            if key in given:
                values[key] = _as_meant(parameter, given[key])
            elif parameter.given is None:
                return await _ask(request, name, parameter, subject, "")
        except Problem as fault:
            return await _ask(request, name, parameter, subject, request.texts.tell(fault))
    filled = await sources.fill(request.chat, source, values)

    def work(tx: Tx) -> Work:
        turns.drop_value_question(tx, request)
        return ShowPlan(sources.take_in(tx, request.chat, request.actor, filled))

    return await request.commit(work)


def _require_idle(tx: Tx, source: Source) -> None:
    if slug := sources.slug_of(tx, source):
        transitions.require_idle(tx, slug)


def _as_meant(parameter: Parameter, typed: str) -> str:
    """A phone's capital is dropped only where the value would be refused with it."""
    choices = (choice for choice in parameter.choices if choice.casefold() == typed.casefold())
    for value in (typed, typed[:1].lower() + typed[1:], *choices):
        with suppress(Problem):
            check_value(parameter, value)
            return value
    check_value(parameter, typed)
    return typed


async def _ask(request: Request, name: str, parameter: Parameter, subject: dict[str, Any], fault: str) -> None:
    texts, choices = request.texts, []
    if 0 < len(parameter.choices) <= MOST_BUTTONS:
        choices = [Choice(f"={choice}", choice.strip() or '""') for choice in parameter.choices]
        choices.append(Choice(_CANCEL, texts.plain("runs.choice_cancel")))
    ask = texts("runbooks.choose" if choices else "runbooks.ask", runbook=name, name=parameter.name)
    about = escape(parameter.about), "" if choices or fault else escape(", ".join(parameter.choices))
    text = paragraphs(fault, "\n".join(filter(None, [ask, *about])), "" if choices else texts("runbooks.way_out"))

    def work(tx: Tx) -> None:
        turns.drop_value_question(tx, request)
        questions.ask(tx, request.address, turns.VALUE, text, choices, topic=name, subject=subject)

    await request.commit(work)
