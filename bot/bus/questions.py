"""Messages with buttons. What waits for a person is a row, so it outlives restarts and holds no worker."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, bindparam, select

from bot.bus import outbox
from bot.domain.chat import Address, Button, File, Kind, Outbound
from bot.store import locks
from bot.store.schema import Tx
from bot.store.tables import questions

WITHDRAWN = "withdrawn"

_OPEN = select(questions).where(questions.c.answer.is_(None)).order_by(questions.c.created_at.desc())
_OPEN_HERE = _OPEN.where(questions.c.conversation == bindparam("place"))
_LATEST = _OPEN_HERE.where(questions.c.latest)


@dataclass(frozen=True)
class Choice:
    name: str
    label: str
    style: str = ""
    dialog: str = ""


@dataclass(frozen=True)
class Question:
    id: str
    address: Address
    kind: str  # says who handles the answer
    topic: str  # what it is about, such as a plan's slug
    subject: dict[str, Any]
    choices: tuple[str, ...]
    created_at: float
    latest: bool  # nothing has been said since, by either side
    answer: str | None

    @property
    def slot(self) -> str:
        return f"question:{self.id}"


def ask(
    tx: Tx,
    address: Address,
    kind: str,
    text: str,
    choices: Sequence[Choice],
    *,
    topic: str = "",
    subject: dict[str, Any] | None = None,
    file: File | None = None,
) -> Question:
    names = tuple(choice.name for choice in choices)
    question = Question(secrets.token_hex(8), address, kind, topic, subject or {}, names, time.time(), True, None)
    buttons = tuple(
        Button(choice.label, f"{question.id}:{index}", choice.style, choice.dialog)
        for index, choice in enumerate(choices)
    )
    outbox.send(tx, Outbound(address, str(text), buttons, file, slot=question.slot))
    row = {
        name: getattr(question, name) for name in ("id", "kind", "topic", "subject", "choices", "created_at", "latest")
    }
    tx.execute(questions.insert(), {**row, "conversation": address.key})
    return question


def tapped(tx: Tx, data: str) -> tuple[Question, str] | None:
    """The question and choice behind a button. A platform may deliver any data at all."""
    question_id, _, index = data.partition(":")
    question = get(tx, question_id) if question_id.isascii() and question_id.isalnum() else None
    choice = question and {str(number): name for number, name in enumerate(question.choices)}.get(index)
    return (question, choice) if question and choice else None


def get(tx: Tx, question_id: str) -> Question | None:
    row = tx.execute(select(questions).where(questions.c.id == question_id)).first()
    return _question(row) if row else None


def unanswered(tx: Tx, address: Address | None = None, *, kind: str = "", topic: str = "") -> list[Question]:
    """Newest first. With no address, it takes the lock of the plan that `topic` names."""
    if address:
        locks.conversation(tx, address.key)
    else:
        locks.plan(tx, topic)
    query = _OPEN_HERE if address else _OPEN
    for name, value in (("kind", kind), ("topic", topic)):
        query = query.where(questions.c[name] == value) if value else query
    return [_question(row) for row in tx.execute(query, {"place": address and address.key})]


def latest(tx: Tx, address: Address) -> Question | None:
    """The open question that is the last thing said, if there is one."""
    locks.conversation(tx, address.key)
    row = tx.execute(_LATEST, {"place": address.key}).first()
    return _question(row) if row else None


def newest(tx: Tx, address: Address, kind: str, topic: str) -> Question | None:
    """Answered or not."""
    locks.conversation(tx, address.key)
    query = select(questions).filter_by(conversation=address.key, kind=kind, topic=topic)
    row = tx.execute(query.order_by(questions.c.created_at.desc()).limit(1)).first()
    return _question(row) if row else None


def amend(tx: Tx, question: Question, **subject: Any) -> None:
    locks.conversation(tx, question.address.key)
    tx.execute(questions.update().filter_by(id=question.id).values(subject=question.subject | subject))


def remark(tx: Tx, question: Question, text: str) -> None:
    """Put a line between its text and its buttons, or with no text take that away."""
    if question.subject.get("remark", "") != text:
        amend(tx, question, remark=str(text))
        outbox.send(tx, Outbound(question.address, str(text), kind=Kind.REMARK, slot=question.slot))


def close(tx: Tx, question: Question, answer: str = WITHDRAWN) -> bool:
    """Record the answer and take the buttons away. False if it had one already."""
    locks.conversation(tx, question.address.key)
    if not tx.execute(questions.update().filter_by(id=question.id, answer=None).values(answer=answer)).rowcount:
        return False
    if question.choices:
        outbox.send(tx, Outbound(question.address, "", kind=Kind.CLOSE, slot=question.slot))
    return True


def close_all(tx: Tx, address: Address, kind: str, topic: str = "", answer: str = WITHDRAWN) -> None:
    for question in unanswered(tx, address, kind=kind, topic=topic):
        close(tx, question, answer)


def _question(row: Row[Any]) -> Question:
    about = row.kind, row.topic, row.subject, tuple(row.choices)
    return Question(row.id, Address.parse(row.conversation), *about, row.created_at, row.latest, row.answer)
