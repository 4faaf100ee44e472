"""Sessions and their messages. A transcript only grows; compaction moves the point where the model starts reading."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import BigInteger, Column, Double, Index, Table, Text, bindparam, literal, select

from bot.domain.chat import Address
from bot.domain.transcript import Message, Role, ToolCall
from bot.store.schema import Json, Serial, Tx, Words, dump, load, metadata

sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("conversation", Text, nullable=False, index=True),
    Column("name", Words, nullable=False),
    Column("summary", Words, nullable=False, default=""),
    Column("start", BigInteger, nullable=False, default=0),
    Column("created_at", Double, nullable=False),
)

messages = Table(
    "messages",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("session", Text, nullable=False),
    Column("body", Json, nullable=False),
    Column("at", Double, nullable=False),
    Index(None, "session", "id"),
)

# What arrives while the model is busy waits here for a point where it can't split a call from its result.
mail = Table(
    "mail",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("session", Text, nullable=False, index=True),
    Column("text", Words, nullable=False),
    Column("at", Double, nullable=False),
)


@dataclass(frozen=True)
class Session:
    id: str
    name: str
    created_at: float


@dataclass(frozen=True)
class Transcript:
    summary: str  # of what came before the messages
    messages: tuple[Message, ...]
    ids: tuple[int, ...]

    @property
    def open_calls(self) -> tuple[ToolCall, ...]:
        """The last calls that have no result yet. Results are stored in the order of their calls."""
        for answered, message in enumerate(reversed(self.messages)):
            if message.role is not Role.TOOL:
                return message.calls[answered:]
        return ()


_SESSION = select(sessions.c.summary, sessions.c.start).where(sessions.c.id == bindparam("session"))
_OF_SESSION = select(messages.c.id, messages.c.body).where(messages.c.session == bindparam("session"))
_MESSAGES = _OF_SESSION.where(messages.c.id >= bindparam("start")).order_by(messages.c.id)
_LAST = _OF_SESSION.order_by(messages.c.id.desc()).limit(1)
_MAIL = select(mail.c.text, mail.c.id).where(mail.c.session == bindparam("session")).order_by(mail.c.id)
_INSERT = messages.insert()


def begin(tx: Tx, session: str, address: Address | None, name: str) -> None:
    """Make sure that the session is listed. A subagent's has no address."""
    if not tx.execute(_SESSION, {"session": session}).first():
        row = {"id": session, "conversation": address.key if address else "", "name": " ".join(name.split())[:60]}
        tx.execute(sessions.insert(), {**row, "created_at": time.time()})


def append(tx: Tx, session: str, *new: Message) -> None:
    tx.execute(_INSERT, [{"session": session, "body": dump(message), "at": time.time()} for message in new])


def amend(tx: Tx, message_id: int, message: Message) -> None:
    """Only for the newest message, which no answer rests on yet."""
    tx.execute(messages.update().filter_by(id=message_id).values(body=dump(message)))


def read(tx: Tx, session: str) -> Transcript:
    summary, start = tx.execute(_SESSION, {"session": session}).first() or ("", 0)
    rows = tx.execute(_MESSAGES, {"session": session, "start": start}).all()
    return Transcript(summary, tuple(load(Message, row.body) for row in rows), tuple(row.id for row in rows))


def last(tx: Tx, session: str) -> Message | None:
    row = tx.execute(_LAST, {"session": session}).first()
    return load(Message, row.body) if row else None


def close_open_calls(tx: Tx, session: str, first: str, rest: str = "Not run.") -> None:
    """Providers refuse a history in which a call has no result."""
    newest = last(tx, session)
    if newest and (newest.calls or newest.role is Role.TOOL):
        for index, call in enumerate(read(tx, session).open_calls):
            append(tx, session, Message(Role.TOOL, rest if index else first, call_id=call.id, failed=True))


def post_mail(tx: Tx, session: str, text: str) -> None:
    tx.execute(mail.insert(), {"session": session, "text": text, "at": time.time()})


def waiting_mail(tx: Tx, session: str) -> Sequence[str]:
    return tx.scalars(_MAIL, {"session": session}).all()


def deliver_mail(tx: Tx, session: str) -> bool:
    if rows := tx.execute(_MAIL, {"session": session}).all():
        append(tx, session, Message(Role.USER, "\n\n".join(row.text for row in rows)))
        tx.execute(mail.delete().where(mail.c.id.in_([row.id for row in rows])))  # more may have come since
    return bool(rows)


def compact(tx: Tx, session: str, summary: str, start: int) -> None:
    tx.execute(sessions.update().filter_by(id=session).values(summary=summary, start=start))


def rename(tx: Tx, session: str, name: str) -> None:
    tx.execute(sessions.update().filter_by(id=session).values(name=name))


def listed(tx: Tx, address: Address, limit: int = 200) -> list[Session]:
    query = select(sessions).filter_by(conversation=address.key).order_by(sessions.c.created_at.desc()).limit(limit)
    return [Session(row.id, row.name, row.created_at) for row in tx.execute(query)]


def fork(tx: Tx, session: str, copy: str, address: Address, name: str) -> None:
    summary, start = tx.execute(_SESSION, {"session": session}).first() or ("", 0)
    begin(tx, copy, address, name)
    compact(tx, copy, summary, 0)
    rows = select(literal(copy), messages.c.body, messages.c.at).filter_by(session=session).order_by(messages.c.id)
    tx.execute(messages.insert().from_select(["session", "body", "at"], rows.where(messages.c.id >= start)))
