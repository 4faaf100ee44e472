"""Short notes that the bot keeps. Each belongs to one chat, and is seen nowhere else."""

from dataclasses import dataclass

from sqlalchemy import Column, Table, Text, bindparam, select

from bot.domain.chat import Address
from bot.store.schema import Serial, Tx, Words, metadata

notes = Table(
    "notes",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("conversation", Text, nullable=False, index=True),
    Column("text", Words, nullable=False),
    sqlite_autoincrement=True,
)

_OF_CHAT = select(notes.c.id, notes.c.text).where(notes.c.conversation == bindparam("chat")).order_by(notes.c.id)


@dataclass(frozen=True)
class Note:
    id: int
    text: str


def add(tx: Tx, address: Address, text: str) -> None:
    tx.execute(notes.insert(), {"conversation": _chat(address), "text": text})


def listed(tx: Tx, address: Address) -> list[Note]:
    return [Note(*row) for row in tx.execute(_OF_CHAT, {"chat": _chat(address)})]


def delete(tx: Tx, note: int) -> None:
    tx.execute(notes.delete().filter_by(id=note))


def _chat(address: Address) -> str:
    return Address(address.platform, address.chat).key
