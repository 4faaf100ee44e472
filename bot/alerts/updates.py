"""Keeping the chat in step with an incident: its message, the digest, its cards, and the few lines that are news."""

import time
from dataclasses import replace

from bot.alerts import messages
from bot.alerts.work import ShowDigest, ShowIncident, Triage, post_once
from bot.approvals.record import CARD
from bot.bus import jobs, outbox, questions, watches
from bot.bus.questions import Choice
from bot.config.schema import Config
from bot.domain.chat import Address, Outbound
from bot.domain.markdown import paragraphs
from bot.i18n.texts import Texts
from bot.runs import journal
from bot.store import conversations, incidents
from bot.store.incidents import Incident
from bot.store.schema import Tx
from bot.store.tables import RunState

QUESTION = "incident"
EDIT_SECONDS = 5  # between two versions of one message
DIGEST_SECONDS = 300  # for this long a digest grows, and then the next one rings
FLAPPING_SECONDS = 1800
MOST_IN_VIEW = 3


def texts_in(tx: Tx, config: Config, address: Address) -> Texts:
    """Nobody may have written there yet."""
    conversation = conversations.get(tx, address)
    if config.language != "auto" and conversation.language_source != "chosen":
        conversation = conversations.change(tx, address, language=config.language, language_source="configured")
    return Texts(conversation.language, address.platform)


def slot_of(incident: Incident) -> str:
    return f"incident:{incident.id}"


def opens_thread(config: Config, chat: Address) -> bool:
    platform = config.platforms.get(chat.platform)
    return bool(platform and not chat.thread and platform.has_threads(chat.chat))


def refresh(tx: Tx, config: Config, incident: Incident) -> None:
    """A first message goes at once. Edits wait a little, so that a storm makes few."""
    mark_cards(tx, config, incident)
    if incident.announced and not incident.shown:
        show(tx, config, incident)
    elif incident.announced:
        post_once(tx, incident.chat, slot_of(incident), ShowIncident(incident.id), incident.shown_at + EDIT_SECONDS)
    else:
        is_news = incident.firing and not (incident.digest and incident.told_firing)
        incident = incidents.change(tx, incident, told_firing=incident.firing)
        incident = list_in_digest(tx, incident) if is_news else incident
    if incident.digest:
        _refresh_digest(tx, incident.chat, incident.digest, EDIT_SECONDS)


def refresh_for_plan(tx: Tx, config: Config, slug: str) -> None:
    if incident := incidents.of_plan(tx, slug):
        refresh(tx, config, incident)


def show(tx: Tx, config: Config, incident: Incident) -> None:
    texts = texts_in(tx, config, incident.chat)
    incident = _tell_news(tx, config, incident, texts_in(tx, config, incident.place))
    if (text := messages.message(tx, incident, texts, config.zone)) != incident.shown:
        message = Outbound(
            incident.chat, str(text), slot=slot_of(incident), opens_thread=opens_thread(config, incident.chat)
        )
        (outbox.revise if incident.shown else interrupt)(tx, message)
        incidents.change(tx, incident, shown=str(text), shown_at=time.time())
        bring_into_view(tx, incident.place, incident)


def list_in_digest(tx: Tx, incident: Incident) -> Incident:
    start = incidents.latest_digest(tx, incident.chat, time.time() - DIGEST_SECONDS)
    incident = incidents.change(tx, incident, digest=start or time.time())
    _refresh_digest(tx, incident.chat, incident.digest, EDIT_SECONDS if start else 0)
    return incident


def show_digest(tx: Tx, config: Config, chat: Address, start: float) -> None:
    texts, slot = texts_in(tx, config, chat), f"digest:{start}"
    if listed := sorted(incidents.in_digest(tx, chat, start), key=lambda each: not each.firing):
        head = texts("alerts.digest", count=len(listed))
        text = paragraphs(head, "\n".join(messages.listing(tx, listed, texts, config.zone)), texts("alerts.usage"))
        is_new = outbox.sent_at(tx, chat, slot) is None
        (interrupt if is_new else outbox.revise)(tx, Outbound(chat, str(text), slot=slot))


def interrupt(tx: Tx, message: Outbound) -> None:
    """Say something that nobody asked for. After it, "do it" no longer plainly means the plan talked about before."""
    outbox.send(tx, message)
    conversations.change(tx, message.address, plan_in_focus=False)


def mark_cards(tx: Tx, config: Config, incident: Incident) -> None:
    for card in (each for slug in incident.plans for each in questions.unanswered(tx, kind=CARD, topic=slug)):
        is_resolved = messages.state(incident) == "resolved"
        questions.remark(tx, card, texts_in(tx, config, card.address)("alerts.not_needed") if is_resolved else "")


def card_heading(tx: Tx, slug: str, texts: Texts) -> str:
    """It is "" for a plan that no incident led to."""
    if not (incident := incidents.of_plan(tx, slug)):
        return ""
    about = {"title": messages.title_of(tx, incident, texts), "number": incident.id}
    if incident.diagnosis:
        return texts("alerts.card_with_cause", **about, cause=messages.cause(incident.diagnosis))
    return texts("alerts.card", **about)


def bring_into_view(tx: Tx, address: Address, incident: Incident) -> None:
    """The model there hears of it with a person's next message, and never in the middle of other work."""
    others = [number for number in conversations.get(tx, address).incidents if number != incident.id]
    conversations.change(tx, address, incidents=(*others, incident.id)[-MOST_IN_VIEW:])


def offer(tx: Tx, address: Address, incident: Incident, text: str) -> None:
    """With what a person can do about it."""
    questions.close_all(tx, address, QUESTION, str(incident.id))
    names = ("investigate", "close") if incident.firing else ()
    texts = Texts(conversations.get(tx, address).language)
    choices = [Choice(name, texts.plain(f"alerts.button_{name}")) for name in names]
    questions.ask(tx, address, QUESTION, text, choices, topic=str(incident.id))
    outbox.move_on(tx, address)  # it asks nothing that words could answer
    conversations.change(tx, address, plan_in_focus=False)


def take_up(tx: Tx, config: Config, incident: Incident, person: str) -> None:
    """On a person's word, whatever the hourly limits say."""
    if incident.digest:
        _refresh_digest(tx, incident.chat, incident.digest, EDIT_SECONDS)
    refresh(tx, config, incidents.change(tx, incident, announced=True, told_firing=True, digest=0))
    jobs.post(tx, incident.chat, f"triage:{incident.id}", Triage(incident.id, person))


def close(tx: Tx, config: Config, incident: Incident, person: str) -> None:
    """For alerts whose end will never be sent. One that fires again opens it again."""
    for stored in incidents.alerts_of(tx, incident.id):
        incidents.put_alert(tx, replace(stored, alert=replace(stored.alert, firing=False)))
    incidents.log(tx, incident.id, "closed", person=person)
    ended = incidents.change(tx, incident, ended_at=time.time(), closed_by=person, told_firing=False, ran="")
    refresh(tx, config, ended)


def after_run(tx: Tx, config: Config, slug: str, state: str) -> None:
    """Watch for the end of the plan's own incident, and of those on the hosts that the run has changed."""
    own, run = incidents.of_plan(tx, slug), next(iter(journal.of_plan(tx, slug)), None)
    concerned = {own.id: own} if own else {}
    if run and state == RunState.DONE:
        concerned |= {each.id: each for each in incidents.on_hosts(tx, run.hosts, run.started_at) if each.announced}
    for incident in concerned.values():
        incidents.log(tx, incident.id, "ran", slug)
        was_firing = run and (incident.firing or incident.ended_at >= run.started_at)
        if was_firing and state not in (RunState.CANCELLED, RunState.UNDONE) and not incident.closed_by:
            incident = incidents.change(tx, incident, ran=slug, ran_at=time.time())
            _repeat_watches(tx, incident)
        refresh(tx, config, incident)


def _repeat_watches(tx: Tx, incident: Incident) -> None:
    """The next routine check may be a day away."""
    for stored in incidents.alerts_of(tx, incident.id) if incident.firing and not incident.source else ():
        watches.check_now(tx, incident.chat, stored.alert.annotations["task"], incident.author)


def _tell_news(tx: Tx, config: Config, incident: Incident, texts: Texts) -> Incident:
    """An edit rings no phone, so these get a line of their own."""
    now, place, minutes = time.time(), incident.place, config.alerts.clear_minutes
    about = {"number": incident.id, "title": messages.title_of(tx, incident, texts), "slug": incident.ran}
    if not incident.firing:
        for question in questions.unanswered(tx, kind=QUESTION, topic=str(incident.id)):
            questions.close(tx, question)
    if incident.ran and not incident.firing:
        outbox.say(tx, place, texts("alerts.cleared", **about))
        return incidents.change(tx, incident, ran="", told_firing=False, quiet_until=0)
    if incident.ran and now >= incident.ran_at + minutes * 60:
        incidents.log(tx, incident.id, "not_cleared", incident.ran)
        offer(tx, place, incident, texts("alerts.not_cleared", **about, minutes=minutes))
        return incidents.change(tx, incident, ran="", told_firing=True)
    if incident.ran:
        _look_again(tx, incident, incident.ran_at + minutes * 60)
    if incident.firing and not incident.told_firing:
        offer(tx, place, incident, texts("alerts.again", **about))
        return incidents.change(tx, incident, told_firing=True, quiet_until=now + FLAPPING_SECONDS)
    if incident.told_firing and not incident.firing:
        if now < incident.quiet_until:
            _look_again(tx, incident, incident.quiet_until)
            return incident
        outbox.status(tx, place, texts("alerts.resolved", **about))
        return incidents.change(tx, incident, told_firing=False)
    return incident


def _look_again(tx: Tx, incident: Incident, due: float) -> None:
    post_once(tx, incident.chat, f"{slot_of(incident)}:{due:.0f}", ShowIncident(incident.id), due)


def _refresh_digest(tx: Tx, chat: Address, start: float, seconds: float) -> None:
    post_once(tx, chat, f"digest:{start}", ShowDigest(start), time.time() + seconds)
