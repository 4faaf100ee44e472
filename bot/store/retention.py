"""Deleting what is past its time, a little in each transaction. Plans, approvals, runs and the audit log stay."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, Table, exists, literal, select, tuple_

from bot.domain.transcript import Role
from bot.store import locks
from bot.store.background import commands
from bot.store.database import Database
from bot.store.incidents import alerts, events, incidents
from bot.store.schema import Tx
from bot.store.spending import spending
from bot.store.subagents import UNSETTLED, subagents
from bot.store.tables import jobs, questions, seen, slots
from bot.store.transcripts import mail, messages, sessions

DAY = 86400
SEEN_DAYS = 7  # longer than any platform goes on redelivering
BATCH = 200


async def apply(database: Database, now: float, history_days: int) -> None:
    before, after = now - history_days * DAY, ""
    while page := await database.read(_old_sessions, before, after):
        for session in page:
            while await database.do(_trim, session, before):
                pass
        after = page[-1].id
    for table, condition in _expired(now, before):
        while await database.do(_delete_some, table, condition) == BATCH:
            pass


def _expired(now: float, before: float) -> list[tuple[Table, ColumnElement[bool]]]:
    asked, later = questions.c, questions.alias("later").c
    # A plan's newest question records which text its conversation has seen.
    superseded = exists().where(
        later.conversation == asked.conversation,
        later.kind == asked.kind,
        later.topic == asked.topic,
        later.created_at > asked.created_at,
    )
    has_buttons = exists().where(
        asked.conversation == slots.c.conversation,
        literal("question:") + asked.id == slots.c.slot,
        asked.answer.is_(None),
    )
    return [
        (seen, seen.c.at < now - SEEN_DAYS * DAY),
        (questions, asked.answer.is_not(None) & (asked.created_at < before) & ((asked.kind != "plan") | superseded)),
        (slots, (slots.c.sent_at < before) & ~has_buttons),
        (subagents, subagents.c.state.not_in(UNSETTLED) & (subagents.c.created_at < before)),
        (commands, commands.c.seen_at < now - SEEN_DAYS * DAY),
        (mail, mail.c.at < before),
        (spending, spending.c.at < before),
        (incidents, (incidents.c.ended_at > 0) & (incidents.c.ended_at < before)),
        (alerts, (alerts.c.heard_at < now - DAY) & ~exists().where(incidents.c.id == alerts.c.incident)),
        (events, (events.c.at < before) & ~exists().where(incidents.c.id == events.c.incident)),
    ]


def _delete_some(tx: Tx, table: Table, condition: ColumnElement[bool]) -> int:
    keys = [tuple(row) for row in tx.execute(select(*table.primary_key).where(condition).limit(BATCH))]
    if keys:  # the first condition lets SQLite use its index
        first = next(iter(table.primary_key))
        found = first.in_({key[0] for key in keys}), tuple_(*table.primary_key).in_(keys)
        tx.execute(table.delete().where(*found).where(condition))  # a row may have been used again since
    return len(keys)


def _old_sessions(tx: Tx, before: float, after: str) -> Sequence[Row[Any, Any]]:
    query = select(sessions.c.id, sessions.c.conversation).where(sessions.c.id > after, sessions.c.created_at < before)
    return tx.execute(query.order_by(sessions.c.id).limit(BATCH)).all()


def _trim(tx: Tx, session: Row[Any, Any], before: float) -> bool:
    """Delete the oldest whole turns, so that no result outlives its call. Returns whether to go on."""
    locks.conversation(tx, session.conversation)
    its = messages.c.session == session.id
    oldest = tx.scalar(select(messages.c.at).where(its).order_by(messages.c.id).limit(1))
    if oldest is not None and oldest >= before:
        return False
    rows = tx.execute(select(messages).where(its).order_by(messages.c.id).limit(BATCH)).all()
    old = next((index for index, row in enumerate(rows) if row.at >= before), len(rows))
    if old == len(rows) < BATCH and not _in_use(tx, session):
        tx.execute(messages.delete().where(its))
        tx.execute(mail.delete().filter_by(session=session.id))
        tx.execute(sessions.delete().filter_by(id=session.id))
        return False
    starts = [row.id for row in rows[1 : old + 1] if row.body["role"] == Role.USER]
    if not starts and old == BATCH:  # one turn fills the batch
        starts = [row.id for row in rows[1:] if row.body["role"] != Role.TOOL]
    if starts:
        tx.execute(messages.delete().where(its, messages.c.id < starts[-1]))
        tx.execute(sessions.update().filter_by(id=session.id).where(sessions.c.start < starts[-1]).values(summary=""))
    return bool(starts)


def _in_use(tx: Tx, session: Row[Any, Any]) -> bool:
    """Whether a turn may yet go on from where the transcript ends."""
    waiting = tx.scalars(select(questions.c.subject).filter_by(conversation=session.conversation, answer=None)).all()
    return bool(
        any(subject.get("turn", {}).get("session") == session.id for subject in waiting)
        or tx.scalar(select(jobs.c.id).filter_by(conversation=session.conversation, lane="in").limit(1))
        or tx.scalar(select(subagents.c.id).where(subagents.c.id == session.id, subagents.c.state.in_(UNSETTLED)))
    )
