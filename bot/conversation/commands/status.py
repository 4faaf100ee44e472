"""Commands that say how things stand. Those that skip the queue answer in the middle of a turn too."""

import time
from dataclasses import replace

from bot.bus import jobs, outbox
from bot.bus import subagents as subagent_bus
from bot.conversation.commands.plans import plan_line
from bot.conversation.commands.settings import model_name
from bot.conversation.request import Request, in_transaction
from bot.domain.markdown import Markdown
from bot.domain.problem import Phrase, Problem
from bot.domain.turn import Mode, Turn
from bot.plans import ledger
from bot.runs import journal
from bot.runs.receipt import checklist
from bot.store import spending, subagents
from bot.store.schema import Tx
from bot.store.spending import Spent


def mode_line(mode: Mode) -> Phrase:
    return Phrase(f"chat.mode_{mode}")


async def status(request: Request, _argument: str) -> None:
    conversation, texts, model = request.conversation, request.texts, model_name(request)

    def amount(spent: Spent) -> Phrase:
        tokens = Phrase("chat.tokens", count=spent.tokens)
        return Phrase("chat.tokens_and_cost", tokens=tokens, cost=f"{spent.cost:.2f}") if spent.cost else tokens

    def work(tx: Tx) -> None:
        lines = [texts.tell(mode_line(conversation.mode)), texts("chat.model_set", name=model)]
        if conversation.yolo:
            lines.append(texts("chat.yolo_on"))
        if record := ledger.get(tx, conversation.plan):
            lines.append(plan_line(record, texts))
        for run in (each for each in journal.under_way(tx) if each.address == request.address):
            step = min(sum(entry.settled for entry in run.steps) + 1, len(run.steps))
            if run.spec.is_rollout:
                lines.append(Markdown(f"\n{checklist(replace(run, language=texts.language))}\n"))
            else:
                lines.append(texts("chat.status_run", slug=run.slug, step=step, steps=len(run.steps)))
        if jobs.waiting(tx, request.address, lane=jobs.INBOX, kind=Turn):
            lines.append(texts("chat.status_working"))
        if working := subagents.find(tx, request.address):
            lines.append(texts("chat.status_subagents", number=len(working)))
        session, today = spending.in_session(tx, conversation.session), spending.today(tx, request.person.id)
        lines.append(texts("chat.status_spent", session=amount(session), today=amount(today)))
        lines += [texts.tell(problem) for problem in problems]
        outbox.say(tx, request.address, "\n".join(lines))

    problems = request.services.problems()
    await request.commit(work)


@in_transaction
def agents(tx: Tx, request: Request, argument: str) -> None:
    action, _, wanted = argument.lower().partition(" ")
    working = subagents.find(tx, request.address, (subagents.State.WORKING,))
    if not working:
        request.say(tx, "chat.no_subagents")
    elif action == "stop":
        _stop(tx, request, [each.id for each in working if wanted in ("all", each.id)])
    else:
        lines = [f"- {request.texts.tell(_subagent_line(each))}" for each in working]
        outbox.say(tx, request.address, "\n".join([*lines, "", request.texts("chat.agents_usage")]))


def _subagent_line(subagent: subagents.Subagent) -> Phrase:
    task, seconds = " ".join(subagent.brief.split())[:80], round(time.time() - subagent.created_at)
    key = "chat.subagent_writes" if subagent.writes else "chat.subagent_reads"
    return Phrase(key, id=subagent.id, task=task, seconds=seconds)


def _stop(tx: Tx, request: Request, ids: list[str]) -> None:
    if not ids:
        raise Problem("chat.agents_usage")
    for subagent in ids:
        subagent_bus.call_off(tx, request.address, subagent)
    request.say(tx, "chat.stopped")
