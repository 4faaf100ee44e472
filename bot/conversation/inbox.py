"""Where channels hand messages in: admitted, freed of repeats, and stored before anything else happens."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bot.approvals import stops
from bot.bus import jobs, outbox, questions
from bot.bus.channel import Overview
from bot.bus.jobs import Job
from bot.conversation import language, offers
from bot.conversation.commands import registry
from bot.conversation.commands.changes import stop_target
from bot.conversation.commands.plans import plan_line
from bot.conversation.request import ChatServices, texts_for
from bot.domain.chat import TERMINAL, Address, Inbound, Sender
from bot.domain.turn import Turn
from bot.domain.work import Received
from bot.i18n.texts import Texts
from bot.plans import ledger
from bot.plans.format.plan import State
from bot.plans.ledger import WAITING
from bot.plans.replies.grammar import Intent
from bot.plans.replies.guess import Meaning, guess
from bot.plans.replies.reader import read_answer
from bot.runs import journal
from bot.store import audit, chat_migration, locks, people, settings
from bot.store.database import if_rolled_back, once_committed
from bot.store.people import Contact
from bot.store.schema import Tx
from bot.telemetry import metrics
from bot.telemetry.health import Health

log = logging.getLogger(__name__)

URGENT = "urgent"  # the lane for what must not wait behind a turn
HEARD_SAVED_SECONDS = 30
BUSY_SECONDS = 1  # messages sent in one breath need no word each
_FOR_THE_MODEL = (Intent.OTHER, Intent.UNCLEAR, Intent.NO, Intent.REJECT)


class Inbox:
    def __init__(self, chat: ChatServices, health: Health) -> None:
        self._chat, self._health = chat, health
        self._database, self._config = chat.services.database, chat.services.config
        self._heard: dict[str, float] = {}
        self._saved: dict[str, float] = {}
        self._seen: dict[str, Contact] = {}
        # Across chats too, since a stop covers the go-aheads that came before it. SQLite keeps the order by itself.
        self._in_order = asyncio.Lock() if self._database.shared else contextlib.nullcontext()
        self._minute = 0
        self._this_minute: Counter[str] = Counter()

    async def receive(self, messages: Sequence[Inbound]) -> None:
        async with self._in_order:
            await self._database.do(self._store_all, messages)

    async def heard(self, platform: str) -> None:
        now = self._heard[platform] = time.time()
        self._health.heard(platform)
        if now - self._saved.get(platform, 0) > HEARD_SAVED_SECONDS:
            self._saved[platform] = now
            await self._database.do(settings.put, f"heard:{platform}", now)

    async def last_heard(self, platform: str) -> float:
        saved: float = await self._database.read(settings.get, f"heard:{platform}", 0.0)
        return max(saved, self._heard.get(platform, 0.0))

    async def fail(self, platform: str, reason: str) -> None:
        self._health.fail(platform, reason)

    async def moved(self, old: Address, new: Address) -> None:
        await self._database.do(chat_migration.move, old, new)

    async def overview(self, sender: Sender) -> Overview | None:
        if not self._chat.people.admit(sender):
            return None
        texts = Texts(language.for_stranger(sender, self._config), sender.platform)
        waiting = await self._database.read(ledger.find, states=WAITING, limit=25)
        ran = await self._database.read(ledger.find, states=set(State) - {*WAITING, State.REJECTED}, limit=10)
        lines = [tuple(plan_line(record, texts) for record in records) for records in (waiting, ran)]
        return Overview(texts.language, *lines)

    def _store_all(self, tx: Tx, messages: Sequence[Inbound]) -> None:
        locks.conversation(tx, *(inbound.address.key for inbound in messages))
        by_key: dict[str, Inbound] = {}
        for inbound in messages:
            by_key.setdefault(f"{inbound.address.platform}:{inbound.id}", inbound)
        new, contacts = jobs.first_sights(tx, by_key), list[tuple[str, Contact]]()
        turns = jobs.heads(tx, {inbound.address.key for inbound in messages}, jobs.INBOX, Turn)
        for inbound in (inbound for key, inbound in by_key.items() if key in new):
            once_committed(tx, partial(metrics.count, "messages_received", platform=inbound.address.platform))
            self._store(tx, _readdressed(tx, inbound), turns.get(inbound.address.key), contacts)
        if contacts:
            people.note(tx, contacts)

    def _store(self, tx: Tx, inbound: Inbound, turn: Job | None, contacts: list[tuple[str, Contact]]) -> None:
        """`turn` is the one at work in its conversation. What is new about the sender goes into `contacts`."""
        address, limits, word = inbound.address, self._config.limits, inbound.text.lower().strip(" .!?")
        if word == "help" or (
            word == "stop" and (turn or any(run.address == address for run in journal.under_way(tx)))
        ):
            inbound = replace(inbound, text=f"/{word}")
        masker, (command, argument) = self._chat.services.masker, registry.spoken(inbound, self._chat.folder)
        excess = self._excess(tx, inbound.sender)
        if command and command.name == "stop" and excess <= limits.messages_per_minute:
            excess = 0
        if excess > 1:
            return
        if not (person := self._chat.people.admit(inbound.sender)):
            self._refuse(tx, inbound)
        elif excess:
            outbox.say(tx, address, texts_for(tx, address)("chat.too_fast", limit=limits.messages_per_minute))
        elif len(inbound.text) > limits.message_characters:
            outbox.say(tx, address, texts_for(tx, address)("chat.too_long", limit=limits.message_characters))
        else:
            inbound = replace(inbound, text=masker.mask_known(inbound.text), quoted=masker.mask(inbound.quoted[:8000]))
            if command and command.switches_mode(argument) and not self._queue_switch(tx, inbound):
                return
            lane = URGENT if command and command.urgent else jobs.INBOX
            if command and command.name == "stop":  # noted at once, as a go-ahead in another lane may be handled first
                stops.note(tx, address, stop_target(tx, self._chat.folder, argument), time.time(), inbound.sent_at)
            self._note_person(tx, person.id, inbound, contacts)
            steers = turn and not (command or inbound.tap) and self._interjects(tx, turn, inbound, person.id)
            received = Received(**vars(inbound), steers=person.id if steers else "")
            jobs.post(tx, address, lane, received, person=inbound.sender.account)

    def _note_person(self, tx: Tx, person: str, inbound: Inbound, contacts: list[tuple[str, Contact]]) -> None:
        address = inbound.address
        seen = Contact(inbound.sender.name, address.key if inbound.private and address.platform != TERMINAL else "")
        if self._seen.get(person) != seen:
            contacts.append((person, seen))
            self._seen[person] = seen
            if_rolled_back(tx, partial(self._seen.pop, person, None))

    def _interjects(self, tx: Tx, turn: Job, inbound: Inbound, person: str) -> bool:
        """Acknowledge words that come in mid-turn. Returns whether that turn may take them in at its next round."""
        if time.time() - turn.created_at < BUSY_SECONDS:
            return False
        is_plain = not (inbound.attachments or inbound.text.startswith("/"))
        ahead = jobs.waiting(tx, inbound.address, lane=jobs.INBOX, kind=Received)
        in_line = all(job.read(Received).steers == person for job in ahead) and turn.read(Turn).person == person
        steers = is_plain and in_line and read_answer(inbound.text).intent in _FOR_THE_MODEL
        if is_plain and guess(inbound.text, Meaning.STOP) is Meaning.STOP:
            offers.stop(tx, inbound.address)
        else:
            key = "chat.taken_in" if steers else "chat.queued"
            outbox.status(tx, inbound.address, texts_for(tx, inbound.address)(key))
        return steers

    def _excess(self, tx: Tx, sender: Sender) -> int:
        """How many messages past the limit this one is."""
        if sender.platform == TERMINAL:
            return 0
        if (minute := int(time.time() // 60)) != self._minute:
            self._minute, self._this_minute = minute, Counter()
        self._this_minute[sender.account] += 1
        if_rolled_back(tx, partial(self._this_minute.subtract, [sender.account]))
        return max(0, self._this_minute[sender.account] - self._config.limits.messages_per_minute)

    def _refuse(self, tx: Tx, inbound: Inbound) -> None:
        sender = inbound.sender
        # Strangers get one answer a minute, so that they can't use the bot to flood a chat.
        if jobs.first_sight(tx, f"stranger:{sender.account}:{inbound.address.chat}:{self._minute}"):
            log.warning("Refused %s, who is not in %s.allow", sender.account, sender.platform)
            audit.append(tx, "refused", person=sender.account, conversation=inbound.address.key, action="chat")
            texts = Texts(language.for_stranger(sender, self._config), sender.platform)
            outbox.say(tx, inbound.address, texts("chat.stranger", id=sender.id, key=f"{sender.platform}.allow"))

    def _queue_switch(self, tx: Tx, inbound: Inbound) -> bool:
        """A switch typed during a turn waits for its end. Typed again, it is called off: then this returns False."""
        waiting = jobs.waiting(tx, inbound.address, lane=jobs.INBOX)
        if not any(job.holds(Turn) for job in waiting):
            return True
        queued = (job for job in waiting[1:] if job.holds(Received))
        same = [job.id for job in queued if job.read(Received).text.lower() == inbound.text.lower()]
        jobs.withdraw(tx, same)
        outbox.status(
            tx, inbound.address, texts_for(tx, inbound.address)("chat.switch_off" if same else "chat.switch_queued")
        )
        return not same


def _readdressed(tx: Tx, inbound: Inbound) -> Inbound:
    """A tap belongs to the conversation that asked, whichever thread the platform says it came from."""
    found = questions.tapped(tx, inbound.tap) if inbound.tap else None
    if found and replace(found[0].address, thread=inbound.address.thread) == inbound.address:
        inbound = replace(inbound, address=found[0].address)
        question, choice = found
        is_stop = (question.kind, choice, question.answer) == (offers.STOP, offers.STOP, None)
        if is_stop and question.subject["work"] == offers.work_in_hand(tx, inbound.address, question.topic):
            return replace(inbound, tap="", text=f"/stop {question.topic}".strip())  # it must not wait in line
    return inbound
