"""Putting messages in the outbox. They are delivered once the transaction commits, in order."""

from sqlalchemy import bindparam, select

from bot.bus import jobs
from bot.domain.chat import Address, File, Kind, Outbound
from bot.domain.work import Deliver
from bot.store import locks
from bot.store.schema import Tx
from bot.store.tables import questions, slots

_NO_LONGER_LATEST = (
    questions.update().where(questions.c.conversation == bindparam("place"), questions.c.latest).values(latest=False)
)


def send(tx: Tx, message: Outbound) -> None:
    if message.kind is Kind.REPLY:
        move_on(tx, message.address)
    jobs.post(tx, message.address, jobs.OUTBOX, Deliver(message))


def revise(tx: Tx, message: Outbound) -> None:
    """A new version of a slot's message. It is nothing new said, so the last question stands."""
    jobs.post(tx, message.address, jobs.OUTBOX, Deliver(message))


def say(tx: Tx, address: Address, text: str, file: File | None = None, slot: str = "") -> None:
    send(tx, Outbound(address, str(text), file=file, slot=slot))


def status(tx: Tx, address: Address, text: str, slot: str = "") -> None:
    send(tx, Outbound(address, str(text), kind=Kind.STATUS, slot=slot))


def move_on(tx: Tx, address: Address) -> None:
    """Something else has been said, so a bare "yes" no longer answers the last question."""
    locks.conversation(tx, address.key)
    tx.execute(_NO_LONGER_LATEST, {"place": address.key})


def sent_at(tx: Tx, address: Address, slot: str) -> float | None:
    """When the slot's message went to the platform. None if nobody can have seen it yet."""
    moment: float | None = tx.scalar(select(slots.c.sent_at).filter_by(conversation=address.key, slot=slot))
    return moment


def reference(tx: Tx, address: Address, slot: str) -> str:
    """The platform's for the slot's message, once that is delivered."""
    return tx.scalar(select(slots.c.ref).filter_by(conversation=address.key, slot=slot)) or ""


def is_waiting(tx: Tx, address: Address, slot: str) -> bool:
    return any(job.read(Deliver).message.slot == slot for job in jobs.waiting(tx, address, lane=jobs.OUTBOX))
