"""The subagents that have been spawned, and how far each has come."""

import time
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import Boolean, Column, Double, Row, Table, Text, select

from bot.domain.chat import Address
from bot.store.schema import Json, Tx, Words, metadata

subagents = Table(
    "subagents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("conversation", Text, nullable=False, index=True),
    Column("task", Text, nullable=False),
    Column("brief", Words, nullable=False),
    Column("writes", Boolean, nullable=False),
    Column("state", Text, nullable=False),
    Column("parent", Json, nullable=False),
    Column("created_at", Double, nullable=False),
)


class State(StrEnum):
    WORKING = "working"
    REPORTING = "reporting"  # its result is on the bus
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"


UNSETTLED = (State.WORKING, State.REPORTING)


@dataclass(frozen=True)
class Subagent:
    id: str
    task: str
    brief: str
    writes: bool
    state: State
    parent: dict[str, Any]  # the turn that spawned it; empty for a watch, which reports to nobody
    created_at: float


def add(tx: Tx, subagent: str, address: Address, task: str, brief: str, writes: bool, parent: dict[str, Any]) -> None:
    row = {"id": subagent, "conversation": address.key, "task": task, "brief": brief, "parent": parent}
    tx.execute(subagents.insert(), {**row, "writes": writes, "state": State.WORKING, "created_at": time.time()})


def get(tx: Tx, subagent: str) -> Subagent | None:
    row = tx.execute(select(subagents).filter_by(id=subagent)).first()
    return _subagent(row) if row else None


def find(tx: Tx, address: Address, states: tuple[State, ...] = UNSETTLED, task: str = "") -> list[Subagent]:
    query = select(subagents).filter_by(conversation=address.key).where(subagents.c.state.in_(states))
    query = query.filter_by(task=task) if task else query
    return [_subagent(row) for row in tx.execute(query.order_by(subagents.c.created_at))]


def awaited(tx: Tx, address: Address) -> list[Subagent]:
    return [each for each in find(tx, address) if each.parent]


def advance(tx: Tx, subagent: str, old: tuple[State, ...], new: State) -> bool:
    query = subagents.update().where(subagents.c.id == subagent, subagents.c.state.in_(old))
    return bool(tx.execute(query.values(state=new)).rowcount)


def _subagent(row: Row[Any]) -> Subagent:
    return Subagent(row.id, row.task, row.brief, row.writes, State(row.state), row.parent, row.created_at)
