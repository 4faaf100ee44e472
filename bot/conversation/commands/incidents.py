"""Commands and buttons about incidents. Those of alerts are the team's; a watch's stays in its chat."""

import asyncio
from dataclasses import replace

from bot.alerts import messages, updates
from bot.alerts.postmortem import postmortem
from bot.bus import outbox, questions
from bot.bus.questions import Question
from bot.conversation.request import Request, in_transaction
from bot.domain.chat import TERMINAL, File
from bot.domain.markdown import paragraphs
from bot.domain.problem import Problem
from bot.store import incidents
from bot.store.incidents import Incident
from bot.store.schema import Tx

MOST_IN_A_FILE = 5000


async def list_or_show(request: Request, argument: str) -> None:
    if argument:
        await request.commit(lambda tx: _show(tx, request, _named(tx, request, argument)))
    else:
        await request.reply(*await asyncio.to_thread(_listing, request))


async def write_postmortem(request: Request, argument: str) -> None:
    def write() -> File:
        with request.database.frozen_view() as tx:
            incident = _named(tx, request, argument) if argument else _at_hand(tx, request)
            return postmortem(tx, incident, request.texts, request.config.zone, request.services.masker.mask)

    file = await asyncio.to_thread(write)
    await request.reply(file.text.partition("\n")[0].removeprefix("# "), file)


@in_transaction
def tapped(tx: Tx, request: Request, question: Question, choice: str) -> None:
    incident = _named(tx, request, question.topic)
    if choice == "close":
        request.rights.require(request.actor, incident.author, "close an incident")
    if not (questions.close(tx, question, choice) and incident.firing):
        request.say(tx, "chat.button_gone")
    elif choice == "close":
        updates.close(tx, request.config, incident, request.person.id)
        request.say(tx, "alerts.closed", number=incident.id)
    elif not request.services.roster.names and incident.announced:
        request.say(tx, "alerts.no_model")
    else:
        updates.take_up(tx, request.config, incident, request.person.id)
        key = "alerts.on_it" if request.address == incident.place else "alerts.on_it_elsewhere"
        outbox.status(tx, request.address, request.texts(key, number=incident.id))


def _listing(request: Request) -> tuple[str, File | None]:
    texts, here, zone = request.texts, request.address, request.config.zone
    with request.database.frozen_view() as tx:
        listed = [each for each in incidents.recent(tx, MOST_IN_A_FILE) if _may_see(request, each)]
        if not listed and here.platform == TERMINAL:  # it takes no alerts
            return texts("alerts.none_yet"), None
        if not listed:
            setting = ":".join(filter(None, [here.platform, here.chat, here.thread * here.thread.isdigit()]))
            return texts("alerts.none", chat=setting), None
        firing = [each for each in listed if each.firing]
        whole = messages.listing(tx, firing, texts, zone, None) if len(firing) > messages.MOST_LISTED else []
        text = paragraphs("\n".join(messages.listing(tx, listed, texts, zone)), texts("alerts.usage"))
    return text, File("incidents.md", "\n".join(whole)) if whole else None


def _show(tx: Tx, request: Request, incident: Incident) -> None:
    texts, found = request.texts, incident.diagnosis
    text = messages.message(tx, incident, texts, request.config.zone, with_cause=False)
    updates.offer(tx, request.address, incident, paragraphs(text, messages.diagnosis(found, texts) if found else ""))
    updates.bring_into_view(tx, request.address, incident)


def _named(tx: Tx, request: Request, words: str) -> Incident:
    number = words.strip().removeprefix("#")
    found = incidents.get(tx, int(number)) if number.isascii() and number.isdigit() and len(number) < 10 else None
    if not (found and _may_see(request, found)):
        raise Problem("alerts.unknown", number=words[:40])
    return found


def _at_hand(tx: Tx, request: Request) -> Incident:
    """This thread's own, or else the newest that has had a message."""
    visible = [each for each in incidents.recent(tx, MOST_IN_A_FILE) if _may_see(request, each)]
    if not visible:
        raise Problem("alerts.none_yet")
    return max(visible, key=lambda each: (each.place == request.address, each.announced, each.id))


def _may_see(request: Request, incident: Incident) -> bool:
    return bool(incident.source) or replace(request.address, thread=incident.chat.thread) == incident.chat
