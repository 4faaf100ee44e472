"""What each conversation remembers between messages."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Column, Table, Text, bindparam, select

from bot.domain.chat import Address
from bot.domain.turn import Mode, OpenStep, Turn
from bot.store import locks
from bot.store.schema import Json, Tx, dump, load, metadata

conversations = Table(
    "conversations",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("state", Json, nullable=False),
)


@dataclass(frozen=True)
class Todo:
    text: str
    status: str = "pending"


@dataclass(frozen=True)
class Conversation:
    session: str
    mode: Mode = Mode.AGENT
    earlier_mode: Mode | None = None  # returns once the plan is run, saved or rejected
    held_by: str = ""  # that plan's slug, once it has one
    language: str = "en"
    language_source: str = ""  # "locale", "guessed", "detected", "configured" or "chosen"
    plan: str = ""  # the slug last shown here
    plan_in_focus: bool = False  # nothing else has been talked about since, so "it" means that plan
    awaiting_task: bool = False
    yolo: str = ""  # the owner whose requests don't ask
    allowed: dict[str, tuple[str, ...]] = field(default_factory=dict)  # for this session, by whose request it was
    model: str = ""
    thinking: str = ""
    families: tuple[str, ...] = ()  # tools loaded on demand
    todos: tuple[Todo, ...] = ()
    folder: str = ""  # where local paths start, if not in the workspace
    editor: str = ""  # whose request last changed something here
    orchestrated: str = ""  # the plan whose open steps go to Orchestrator
    open_step: OpenStep | None = None
    incidents: tuple[int, ...] = ()  # posted here since the model last heard of any


_SELECT = select(conversations.c.state).where(conversations.c.conversation == bindparam("key"))
_UPDATE = conversations.update().where(conversations.c.conversation == bindparam("key"))


def get(tx: Tx, address: Address) -> Conversation:
    if conversation := already_read(tx).get(address.key):
        return conversation
    locks.conversation(tx, address.key)
    if state := tx.scalar(_SELECT, {"key": address.key}):
        conversation = load(Conversation, state)
    else:
        conversation = Conversation(session=new_id())
        tx.execute(conversations.insert(), {"conversation": address.key, "state": dump(conversation)})
    return already_read(tx).setdefault(address.key, conversation)


def already_read(tx: Tx) -> dict[str, Conversation]:
    """Those that this transaction has locked and read, by key. Whoever changes their rows in another way clears it."""
    known: dict[str, Conversation] = tx.info.setdefault("conversations", {})
    if tx.in_nested_transaction() or "undos" not in tx.info:  # it may be rolled back, or outlast a transaction
        known.clear()
        return {}
    return known


def of_turn(tx: Tx, turn: Turn) -> Conversation:
    """An investigation takes from its chat only the language: no grant, folder, plan or choice of model."""
    here = get(tx, turn.address)
    if not turn.incident:
        return here
    own = Conversation(turn.session, turn.mode, language=here.language, language_source="configured")
    return replace(own, families=turn.families)


def change(tx: Tx, address: Address, **fields: Any) -> Conversation:
    before = get(tx, address)
    if (after := replace(before, **fields)) != before:
        tx.execute(_UPDATE, {"key": address.key, "state": dump(after)})
        already_read(tx)[address.key] = after
    return after


def hold_in_plan_mode(tx: Tx, address: Address, plan: str = "") -> Conversation:
    now = get(tx, address)
    earlier = now.earlier_mode if now.mode is Mode.PLAN else now.mode
    return change(tx, address, mode=Mode.PLAN, earlier_mode=earlier, held_by=plan, plan=plan, plan_in_focus=False)


def new_id() -> str:
    return secrets.token_hex(6)
