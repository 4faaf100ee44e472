"""Background commands as every worker sees them. The one that runs a command reports here, and looks for a stop."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Boolean, Column, Double, Table, Text, select

from bot.store.schema import Tx, Words, metadata

commands = Table(
    "background_commands",
    metadata,
    Column("id", Text, primary_key=True),
    Column("conversation", Text, nullable=False, index=True),
    Column("text", Words, nullable=False),
    Column("confined", Boolean, nullable=False),
    Column("unread", Words, nullable=False, default=""),  # masked
    Column("ending", Words, nullable=False, default=""),
    Column("failed", Boolean, nullable=False, default=False),
    Column("stopping", Boolean, nullable=False, default=False),
    Column("seen_at", Double, nullable=False, index=True),
)

LEFT_OUT = "[Earlier output left out.]\n"
SILENT_SECONDS = 20
_MOST_UNREAD = 128_000


@dataclass(frozen=True)
class Command:
    id: str
    text: str
    confined: bool
    ending: str  # in words for the model; "" until its worker has seen it end
    failed: bool
    seen_at: float

    @property
    def running(self) -> bool:
        """Without an ending, False means that its worker is gone."""
        return not self.ending and time.time() - self.seen_at < SILENT_SECONDS


_COMMANDS = select(*(commands.c[name] for name in Command.__annotations__)).order_by(commands.c.seen_at)


def add(tx: Tx, id: str, conversation: str, text: str, confined: bool) -> None:
    row = {"id": id, "conversation": conversation, "text": text, "confined": confined, "seen_at": time.time()}
    tx.execute(commands.insert(), row)


def of(tx: Tx, conversation: str) -> list[Command]:
    return [Command(*row) for row in tx.execute(_COMMANDS.where(commands.c.conversation == conversation))]


def report(tx: Tx, id: str, output: str, ending: str = "", failed: bool = False) -> None:
    unread = last_of(_unread(tx, id) + output, _MOST_UNREAD)
    tx.execute(
        commands.update().filter_by(id=id).values(unread=unread, ending=ending, failed=failed, seen_at=time.time())
    )


def take_output(tx: Tx, id: str) -> tuple[Command, str]:
    """Together, so that a command that is said to have ended has no more to come."""
    unread = _unread(tx, id)
    tx.execute(commands.update().filter_by(id=id).values(unread=""))
    return Command(*tx.execute(_COMMANDS.where(commands.c.id == id)).one()), unread


def ask_to_stop(tx: Tx, ids: Collection[str]) -> None:
    tx.execute(commands.update().where(commands.c.id.in_(ids)).values(stopping=True))


def is_to_stop(tx: Tx, id: str) -> bool:
    return bool(tx.scalar(select(commands.c.stopping).filter_by(id=id)))


def last_of(output: str, characters: int) -> str:
    return LEFT_OUT + output[-characters:] if len(output.removeprefix(LEFT_OUT)) > characters else output


def _unread(tx: Tx, id: str) -> str:
    return tx.scalar(select(commands.c.unread).filter_by(id=id).with_for_update()) or ""
