"""Keeping the chat in step with an incident: its message, the digest, its cards, and the few lines that are news."""

import time
from dataclasses import replace

from bot.alerts import messages
from bot.alerts.work import ShowDigest, ShowIncident, Triage, post_once
from bot.approvals.record import CARD
from bot.approvals.rights import People
from bot.bus import jobs, outbox, questions
from bot.bus.questions import Choice
from bot.config.schema import Config
from bot.domain.chat import Address, Outbound
from bot.domain.markdown import escape, paragraphs
from bot.i18n.texts import Texts
from bot.store import conversations, incidents, people
from bot.store.incidents import Incident, StoredAlert
from bot.store.schema import Tx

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
        is_back = not incident.told_firing and time.time() >= incident.digest + FLAPPING_SECONDS
        is_news = incident.firing and (is_back or not incident.digest)
        incident = incidents.change(tx, incident, told_firing=incident.firing)
        incident = list_in_digest(tx, incident) if is_news else incident
    if incident.digest:
        _refresh_digest(tx, incident.chat, incident.digest, EDIT_SECONDS)


def refresh_for_plan(tx: Tx, config: Config, slug: str) -> None:
    if incident := incidents.of_plan(tx, slug):
        refresh(tx, config, incident)


def show(tx: Tx, config: Config, incident: Incident) -> None:
    texts, slot = texts_in(tx, config, incident.chat), slot_of(incident)
    if incident.shown and not (outbox.reference(tx, incident.chat, slot) or outbox.is_waiting(tx, incident.chat, slot)):
        _tell_owners(tx, config, incident)
    incident = _tell_news(tx, config, incident, texts_in(tx, config, incident.place))
    if (text := messages.message(tx, incident, texts, config.zone)) != incident.shown:
        message = Outbound(incident.chat, str(text), slot=slot, opens_thread=opens_thread(config, incident.chat))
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
    for slug, answered in incident.plans.items():
        for card in questions.unanswered(tx, kind=CARD, topic=slug):
            has_cleared = not (_firing(tx, incident, answered) or incident.closed_by or incident.superseded)
            questions.remark(tx, card, texts_in(tx, config, card.address)("alerts.not_needed") if has_cleared else "")


def card_heading(tx: Tx, slug: str, texts: Texts) -> str:
    """It is "" for a plan that no incident led to."""
    if not (incident := incidents.of_plan(tx, slug)):
        return ""
    about = {"title": messages.title_of(tx, incident, texts, incident.plans[slug]), "number": incident.id}
    is_diagnosed = set(incident.plans[slug]) == {number for batch in incident.looked_at for number in batch}
    if is_diagnosed and (cause := messages.cause(incident)):
        return texts("alerts.card_with_cause", **about, cause=cause)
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


def tell_again(tx: Tx, config: Config, incident: Incident, finding: str) -> None:
    texts = texts_in(tx, config, incident.place)
    head = texts("alerts.about", number=incident.id, title=messages.title_of(tx, incident, texts))
    if finding:
        offer(tx, incident.place, incident, f"{head}\n{escape(messages.one_line(finding, 1000))}")


def take_up(tx: Tx, config: Config, incident: Incident, person: str) -> None:
    """On a person's word, whatever the hourly limits say."""
    refresh(tx, config, incidents.change(tx, incident, announced=True, told_firing=True))
    jobs.post(tx, incident.chat, f"triage:{incident.id}", Triage(incident.id, person))


def close(tx: Tx, config: Config, incident: Incident, person: str) -> None:
    """For alerts whose end will never be sent. One that fires again opens it again."""
    for stored in incidents.alerts_of(tx, incident.id):
        incidents.put_alert(tx, replace(stored, alert=replace(stored.alert, firing=False)))
    incidents.log(tx, incident.id, "closed", person=person)
    ended = incidents.change(tx, incident, ended_at=time.time(), closed_by=person, told_firing=False, ran="")
    refresh(tx, config, ended)


def _firing(tx: Tx, incident: Incident, among: tuple[int, ...]) -> list[StoredAlert]:
    return [each for each in incidents.alerts_of(tx, incident.id, among) if each.alert.firing]


def _tell_news(tx: Tx, config: Config, incident: Incident, texts: Texts) -> Incident:
    """An edit rings no phone, so these get a line of their own."""
    now, place = time.time(), incident.place

    def line(key: str) -> str:
        return texts(key, number=incident.id, title=messages.title_of(tx, incident, texts))

    if not incident.firing:
        for question in questions.unanswered(tx, kind=QUESTION, topic=str(incident.id)):
            questions.close(tx, question)
    incident = _tell_outcome(tx, incident, texts, config.alerts.clear_minutes) if incident.ran else incident
    if incident.firing and not incident.told_firing:
        offer(tx, place, incident, line("alerts.again"))
        return incidents.change(tx, incident, told_firing=True, quiet_until=now + FLAPPING_SECONDS)
    if incident.told_firing and not incident.firing:
        if now < incident.quiet_until:
            _look_again(tx, incident, incident.quiet_until)
            return incident
        outbox.status(tx, place, line("alerts.resolved"))
        return incidents.change(tx, incident, told_firing=False)
    return incident


def _tell_outcome(tx: Tx, incident: Incident, texts: Texts, minutes: int) -> Incident:
    about, deadline = {"number": incident.id, "slug": incident.ran}, incident.ran_at + minutes * 60
    if not (left := _firing(tx, incident, incident.ran_for)):
        title = messages.title_of(tx, incident, texts, incident.ran_for)
        outbox.say(tx, incident.place, texts("alerts.cleared", **about, title=title))
        return incidents.change(tx, incident, ran="", told_firing=incident.firing, quiet_until=0)
    if time.time() < deadline:
        _look_again(tx, incident, deadline)
        return incident
    incidents.log(tx, incident.id, "not_cleared", incident.ran)
    text = texts("alerts.not_cleared", **about, title=messages.title(left, texts), minutes=minutes)
    offer(tx, incident.place, incident, text)
    return incidents.change(tx, incident, ran="", told_firing=True)


def _tell_owners(tx: Tx, config: Config, incident: Incident) -> None:
    """The platform has refused its message for good. Owners hear of that once an hour."""
    if incident.source and jobs.first_sight(tx, f"undeliverable:{incident.chat.key}:{time.time() // 3600}"):
        places = {people.get(tx, person.id).place for person in People(config).everyone() if person.owner}
        for place in map(Address.parse, places - {"", incident.chat.key}):
            texts = texts_in(tx, config, place)
            about = {"title": messages.title_of(tx, incident, texts), "number": incident.id}
            setting = f"alerts.sources.{incident.source}.chat"
            interrupt(tx, Outbound(place, str(texts("alerts.undeliverable", **about, setting=setting))))


def _look_again(tx: Tx, incident: Incident, due: float) -> None:
    post_once(tx, incident.chat, f"{slot_of(incident)}:{due:.0f}", ShowIncident(incident.id), due)


def _refresh_digest(tx: Tx, chat: Address, start: float, seconds: float) -> None:
    post_once(tx, chat, f"digest:{start}", ShowDigest(start), time.time() + seconds)
