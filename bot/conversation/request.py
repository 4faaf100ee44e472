"""One job from a conversation's inbox, with what handling it takes."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Concatenate, ParamSpec

from bot.alerts.intake import Intake
from bot.approvals.rights import Actor, People, Person, Rights
from bot.bus import jobs, outbox
from bot.bus.channel import Channel
from bot.bus.jobs import Job
from bot.config.schema import Config
from bot.domain.chat import Address, File, Origin
from bot.domain.transcript import Message
from bot.domain.turn import Turn
from bot.domain.work import Received, Work
from bot.i18n.texts import Texts
from bot.plans.folder import PlanFolder
from bot.runs.service import RunService
from bot.store import conversations
from bot.store.conversations import Conversation
from bot.store.database import Database
from bot.store.schema import Tx
from bot.tools.context import Services

P = ParamSpec("P")
FRESH_SECONDS = 15 * 60
LONGEST_INLINE = 3000  # characters; a longer plan, diff or output goes as a file


@dataclass(frozen=True)
class ChatServices:
    services: Services
    runs: RunService
    folder: PlanFolder
    channels: Mapping[str, Channel]
    alerts: Intake

    @property
    def people(self) -> People:
        return self.runs.rights.people

    async def request(self, job: Job, work: Work) -> "Request":
        """For a job that the bot posted itself, on behalf of the work's `person`."""
        conversation = await self.services.database.do(conversations.get, job.address)
        return Request(self, job, conversation, Person(getattr(work, "person", "")))


@dataclass(frozen=True)
class Request:
    chat: ChatServices
    job: Job
    conversation: Conversation
    person: Person
    inbound: Received | None = None
    attached: Message | None = None  # the files that came with it, as the model gets them

    @property
    def address(self) -> Address:
        return self.job.address

    @property
    def services(self) -> Services:
        return self.chat.services

    @property
    def config(self) -> Config:
        return self.chat.services.config

    @property
    def database(self) -> Database:
        return self.chat.services.database

    @property
    def texts(self) -> Texts:
        return Texts(self.conversation.language, self.address.platform)

    @property
    def actor(self) -> Actor:
        """Work that no message brought is nobody's word."""
        inbound, received_at = self.inbound, self.job.created_at
        sent_at, anonymous = (inbound.sent_at, inbound.origin is Origin.ANONYMOUS) if inbound else (received_at, True)
        return Actor(self.person, self.address, self.conversation.language, received_at, sent_at, anonymous)

    @property
    def rights(self) -> Rights:
        return self.chat.runs.rights

    @property
    def firsthand(self) -> bool:
        """Whether the person typed or tapped this themselves, just now."""
        inbound = self.inbound
        return bool(inbound and inbound.origin is Origin.TYPED and time.time() - inbound.sent_at < FRESH_SECONDS)

    def new_turn(self) -> Turn:
        return Turn(
            self.address, self.conversation.session, self.conversation.mode, self.person.id, conversations.new_id()
        )

    def say(self, tx: Tx, key: str, /, **values: object) -> None:
        outbox.say(tx, self.address, self.texts(key, **values))

    async def commit(self, work: Callable[[Tx], Work | None]) -> None:
        """Do the work and be done with the job, both or neither."""

        def settle(tx: Tx) -> None:
            if following := work(tx):
                jobs.become(tx, self.job, following)
            else:
                jobs.finish(tx, self.job)

        await self.database.do(settle)

    async def reply(self, text: str, file: File | None = None) -> None:
        await self.commit(lambda tx: outbox.say(tx, self.address, text, file))

    async def change(self, text: str, **fields: object) -> None:
        """Change the conversation's settings, and confirm it."""

        def work(tx: Tx) -> None:
            conversations.change(tx, self.address, **fields)
            outbox.say(tx, self.address, text)

        await self.commit(work)


def in_transaction(
    work: Callable[Concatenate[Tx, Request, P], Work | None],
) -> Callable[Concatenate[Request, P], Awaitable[None]]:
    """A handler whose whole work is the transaction that ends its job."""
    return lambda request, /, *args, **kwargs: request.commit(lambda tx: work(tx, request, *args, **kwargs))


def texts_for(tx: Tx, address: Address) -> Texts:
    return Texts(conversations.get(tx, address).language, address.platform)
