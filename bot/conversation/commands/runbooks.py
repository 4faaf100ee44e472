"""Commands about runbooks."""

import asyncio
import difflib
from contextlib import suppress
from functools import partial

from bot.agent.side_requests import side_request
from bot.conversation import cards, filling, sources
from bot.conversation.choosing import named_or_current
from bot.conversation.commands import own
from bot.conversation.request import Request
from bot.domain.markdown import code, escape, paragraphs
from bot.domain.problem import Problem
from bot.i18n.texts import Texts
from bot.models.repair import repair_arguments
from bot.plans import ledger
from bot.plans.folder import PlanFolder, slugify
from bot.plans.format.parameters import without_values
from bot.plans.format.plan import Parameter
from bot.plans.format.render import render
from bot.plans.parameterise import with_parameters
from bot.store.schema import Tx


def is_call(argument: str, runbooks: PlanFolder) -> bool:
    """Whether the words after a bare "run" are a runbook and its values, and so no go-ahead."""
    name, rest = _split(argument)
    return bool(runbooks.resolve(name)) and (not rest or "=" in rest)


async def run(request: Request, argument: str) -> bool:
    """False if the words are for the model, as in "/run the tests"."""
    (name, rest), runbooks = _split(argument), request.chat.folder.runbooks
    if found := runbooks.resolve(name):
        await filling.go_on(request, runbooks.kind, found, filling.values_in(rest))
    elif await own.obey(request, "run", argument):
        pass
    elif not argument:
        await list_runbooks(request, "")
    elif (slug := request.chat.folder.resolve(name)) and (not rest or "=" in rest):
        await filling.go_on(request, request.chat.folder.kind, slug, filling.values_in(rest))
    elif nearest := difflib.get_close_matches(name.lower(), runbooks.slugs(), 1, 0.7):
        raise Problem("runbooks.nearest", name=name[:80], nearest=nearest[0])
    elif "=" in rest or not request.services.roster.names:
        raise Problem("runbooks.unknown", name=name[:80])
    else:
        return False
    return True


async def list_runbooks(request: Request, _argument: str) -> None:
    folder, texts = request.chat.folder.runbooks, request.texts
    entries = await asyncio.to_thread(lambda: [_entry(folder, name, texts) for name in folder.slugs()])
    await request.reply(paragraphs(*entries, texts("runbooks.usage" if entries else "runbooks.none")))


async def save(request: Request, argument: str) -> None:
    (words, wanted), config, texts = _split(argument), request.config, request.texts
    slug, folder = named_or_current(request, words), request.chat.folder.runbooks
    if folder.resolve(name := slugify(wanted or slug)):
        raise Problem("runbooks.exists", name=name, slug=slug)
    found = await cards.read_plan(request.chat, slug)
    headings = config.plan_headings.replace("auto", request.conversation.language)
    plan, write = found.plan, partial(render, workspace=config.workspace, headings=headings)
    text = found.spec.text
    if not plan.parameters:
        plan = await asyncio.to_thread(with_parameters, plan, await _proposal(request, text), write)
        text = await asyncio.to_thread(write, plan) if plan.parameters else text
    text = await asyncio.to_thread(without_values, text)

    def work(tx: Tx) -> None:
        (mirror := request.services.mirrors["runbooks"]).catch_up(tx)
        made = folder.create(name, text)
        mirror.publish(tx, made)
        # The runbook goes on as this plan, unless that would hand somebody else's plan to whoever runs it.
        if request.chat.people.may_approve(request.person, ledger.author_of(tx, slug)):
            found.record(tx)
            sources.bind(tx, sources.Source.saved(folder, made), slug)
        settings = [_setting(each) for each in plan.parameters]
        key = "runbooks.saved" if settings else "runbooks.saved_plain"
        request.say(tx, key, path=folder.shown_path(made), call=" ".join([f"{texts.slash}run", made, *settings]))

    await request.commit(work)


async def _proposal(request: Request, text: str) -> object:
    services = request.services
    with suppress(Problem):  # the reply says that it has no parameters
        model = services.roster.get("summary", request.conversation.model)
        answer = await side_request(services, model, "parameters", services.masker.mask(text), request.new_turn())
        return (repair_arguments(answer[answer.find("{") : answer.rfind("}") + 1]) or {}).get("parameters")
    return None


def _entry(folder: PlanFolder, name: str, texts: Texts) -> str:
    try:
        plan = filling.read(folder, name)[1]
    except Problem as fault:
        return texts("runbooks.entry", name=name, title=fault.phrase)
    lines: list[str] = [texts("runbooks.entry", name=name, title=plan.title)]
    for each in plan.parameters:
        others = ", ".join(choice for choice in each.choices if choice != each.given)
        about = " ".join(filter(None, [each.about, others and f"({others})"]))
        lines.append(f"- {code(_setting(each))} {escape(about)}".rstrip())
    lines += [f"- {texts('alerts.runbook_answers', names=', '.join(plan.alerts))}"] if plan.alerts else []
    return "\n".join(lines)


def _setting(parameter: Parameter) -> str:
    value = "…" if parameter.given is None else parameter.given
    return f'{parameter.name}="{value}"' if " " in value else f"{parameter.name}={value}"


def _split(argument: str) -> tuple[str, str]:
    first, rest = (*argument.split(None, 1), "", "")[:2]
    return first, rest
