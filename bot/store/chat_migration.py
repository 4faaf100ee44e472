"""Following a chat to its new id, with the work that is under way in it."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Text, select, type_coerce, union

from bot.domain.chat import Address
from bot.store import conversations, locks, settings
from bot.store.schema import Tx, all_tables
from bot.store.subagents import subagents
from bot.store.tables import jobs, questions, runs


def move(tx: Tx, old: Address, new: Address) -> None:
    """A handler that is at work on the old address loses its claim, and is called again with the new one."""
    locks.everything(tx)  # a chat's threads can't be listed before they exist, and a move is rare
    prefix, known = Address(old.platform, old.chat).key, conversations.conversations
    repeated = settings.get(tx, f"moved:{prefix}")
    settings.put(tx, f"moved:{prefix}", new.chat)
    tables = [table for table in all_tables().tables.values() if "conversation" in table.c and table.name != "audit"]
    # A conversation whose first message still waits has only jobs.
    for key in tx.scalars(union(*(select(t.c.conversation).where(_within(t, prefix)) for t in (known, jobs)))).all():
        moved = replace(Address.parse(key), chat=new.chat).key
        if has_state := tx.scalar(select(known.c.conversation).filter_by(conversation=key)):
            # A move is announced more than once. What a straggler has made at the old address must not win.
            settled = repeated and tx.scalar(select(known.c.conversation).filter_by(conversation=moved))
            tx.execute(known.delete().filter_by(conversation=key if settled else moved))
        for table in tables if has_state else [jobs]:
            tx.execute(table.update().filter_by(conversation=key).values(conversation=moved))
    conversations.already_read(tx).clear()
    here = Address(new.platform, new.chat).key
    for column, condition in (
        (jobs.c.payload, _within(jobs, here)),
        (questions.c.subject, _within(questions, here)),
        (subagents.c.parent, _within(subagents, here)),
        (runs.c.detail, type_coerce(runs.c.detail, Text).contains(old.chat, autoescape=True)),
    ):
        holder = column.table
        for row_id, value in tx.execute(select(holder.c.id, column).where(condition)).all():
            if (changed := _readdressed(value, old, new)) != value:
                tx.execute(holder.update().filter_by(id=row_id).values({column.name: changed}))


def present(tx: Tx, address: Address) -> Address:
    """For an address from the config, which knows of no move."""
    return replace(
        address, chat=settings.peek(tx, f"moved:{Address(address.platform, address.chat).key}", address.chat)
    )


def _within(table: Any, prefix: str) -> Any:
    return table.c.conversation.startswith(prefix, autoescape=True)


def _readdressed(value: Any, old: Address, new: Address) -> Any:
    if not isinstance(value, dict):
        return value
    if (value.get("platform"), value.get("chat")) == (old.platform, old.chat):
        return {**value, "chat": new.chat}
    return {name: _readdressed(each, old, new) for name, each in value.items()}
