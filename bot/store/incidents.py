"""Incidents, their alerts, and the record of what happened in each.

They share one lock, which the reads take. Ordinary work looks for an incident too, and takes it only on finding one.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import Boolean, Column, ColumnElement, Double, Row, Table, Text, func, select

from bot.domain.alerts import Alert, Diagnosis
from bot.domain.chat import Address
from bot.domain.problem import Problem
from bot.store import locks
from bot.store.schema import Json, Serial, Tx, Words, dump, load, metadata

HOUR = 3600
MOST_REMARKS = 3
_STORED_APART = Field(exclude=True)

incidents = Table(
    "incidents",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("conversation", Text, nullable=False),
    Column("opened_at", Double, nullable=False, index=True),
    Column("ended_at", Double, nullable=False, index=True),
    Column("digest", Double, nullable=False, index=True),
    Column("investigation", Text, nullable=False, index=True),
    Column("detail", Json, nullable=False),
    sqlite_autoincrement=True,
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("incident", Serial, nullable=False, index=True),
    Column("key", Text, nullable=False, index=True),
    Column("host", Text, nullable=False, index=True),
    Column("batch", Text, nullable=False, index=True),
    Column("firing", Boolean, nullable=False),
    Column("heard_at", Double, nullable=False),
    Column("detail", Json, nullable=False),
    sqlite_autoincrement=True,
)

events = Table(
    "incident_events",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("incident", Serial, nullable=False, index=True),
    Column("at", Double, nullable=False, index=True),
    Column("event", Text, nullable=False),
    Column("plan", Words, nullable=False, index=True),
    Column("details", Json, nullable=False),
    sqlite_autoincrement=True,
)


@dataclass(frozen=True)
class Incident:
    id: Annotated[int, _STORED_APART]
    chat: Annotated[Address, _STORED_APART]
    opened_at: Annotated[float, _STORED_APART]
    began_at: float  # by the sender, where it says so
    source: str  # "" for a watch
    author: str = ""  # of its plans: the watch's owner, and for an alert nobody
    ended_at: float = 0  # 0 while an alert fires
    closed_by: str = ""  # the person who ended it, if no "resolved" did
    superseded: bool = False  # its alerts fired anew, and no "resolved" came
    flaps: int = 0
    announced: bool = False  # it has a message of its own
    thread: str = ""  # under that message, where the platform has such threads
    digest: float = 0  # the start of the digest that lists it
    investigation: str = ""  # the latest one's id as a subagent
    not_investigated: str = ""  # the key of the text that says why
    looked_at: tuple[tuple[int, ...], ...] = ()  # the alerts in its brief, and in each mail to it
    reported: Diagnosis | None = None  # by the investigation under way
    diagnosis: Diagnosis | None = None
    plans: dict[str, tuple[int, ...]] = field(default_factory=dict)  # each with the alerts that it answers
    remarks: tuple[str, ...] = ()  # Markdown in the chat's language: a runbook that didn't fit, a host out of reach
    ran: str = ""  # the plan after whose run it should clear
    ran_at: float = 0
    ran_for: tuple[int, ...] = ()  # the alerts that should
    shown: str = ""  # what its message says
    shown_at: float = 0
    told_firing: bool = True  # what the chat last heard in a message that was no edit
    quiet_until: float = 0  # while it flaps, it is only edited

    @property
    def firing(self) -> bool:
        return not self.ended_at

    @property
    def place(self) -> Address:
        """Where its diagnosis and cards go."""
        return replace(self.chat, thread=self.thread or self.chat.thread)


@dataclass(frozen=True)
class StoredAlert:
    id: Annotated[int, _STORED_APART]
    incident: int  # 0 if only its end was ever heard of
    key: str
    alert: Alert
    hosts: tuple[str, ...]
    batch: str  # the group that its sender put it in
    heard_at: float
    changed_at: float  # when it last began or ended
    triaged: bool = False


def add(tx: Tx, incident: Incident) -> Incident:
    row = {"conversation": incident.chat.key, "opened_at": incident.opened_at, **_columns(incident)}
    return replace(incident, id=tx.execute(incidents.insert().returning(incidents.c.id), row).scalar_one())


def get(tx: Tx, number: int) -> Incident | None:
    return next(iter(_find(tx, incidents.c.id == number)), None)


def require(tx: Tx, number: int) -> Incident:
    if not (incident := get(tx, number)):
        raise Problem("alerts.unknown", number=number)
    return incident


def with_remarks(tx: Tx, incident: Incident, *remarks: str) -> Incident:
    return change(tx, incident, remarks=tuple(dict.fromkeys([*incident.remarks, *map(str, remarks)]))[:MOST_REMARKS])


def change(tx: Tx, before: Incident, **fields: Any) -> Incident:
    if (after := replace(before, **fields)) != before:
        tx.execute(incidents.update().filter_by(id=before.id).values(_columns(after)))
    return after


def recent(tx: Tx, limit: int) -> list[Incident]:
    """Those that fire, then the others, each newest first."""
    query = select(incidents).order_by(incidents.c.ended_at > 0, incidents.c.id.desc()).limit(limit)
    return [_incident(row) for row in tx.execute(query)]


def in_digest(tx: Tx, chat: Address, start: float) -> list[Incident]:
    return _find(tx, (incidents.c.digest == start) & (incidents.c.conversation == chat.key))


def latest_digest(tx: Tx, chat: Address, since: float) -> float:
    query = select(func.max(incidents.c.digest)).where(incidents.c.digest > since)
    return tx.scalar(query.where(incidents.c.conversation == chat.key)) or 0


def of_plan(tx: Tx, slug: str) -> Incident | None:
    """The one for which the plan was made."""
    number = tx.scalar(select(events.c.incident).filter_by(plan=slug, event="planned").limit(1))
    return get(tx, number) if number else None


def investigated_by(tx: Tx, subagent: str) -> Incident | None:
    return next(iter(_find_if_any(tx, incidents.c.investigation == subagent)), None)


def on_hosts(tx: Tx, hosts: Collection[str], since: float) -> list[Incident]:
    """Those with an alert there that has been firing at any time since."""
    theirs = select(alerts.c.incident).where(alerts.c.host.in_(set(hosts) - {""}))
    return _find_if_any(
        tx, incidents.c.id.in_(theirs) & ((incidents.c.ended_at == 0) | (incidents.c.ended_at >= since))
    )


def related(tx: Tx, chat: Address, hosts: Collection[str], batch: str, since: float) -> Incident | None:
    """The first there that was opened since, still fires, and has a sender's alert in that batch or on those hosts."""
    theirs = select(alerts.c.incident).where(alerts.c.host.in_(hosts) | (alerts.c.batch == batch))
    is_open = (incidents.c.opened_at > since) & (incidents.c.ended_at == 0) & (incidents.c.conversation == chat.key)
    return next((each for each in _find(tx, is_open & incidents.c.id.in_(theirs)) if each.source), None)


def earlier(tx: Tx, incident: Incident, limit: int) -> list[Incident]:
    """The last ones that had any of the same alerts."""
    keys = select(alerts.c.key).filter_by(incident=incident.id)
    theirs = select(alerts.c.incident).where(alerts.c.key.in_(keys), alerts.c.incident < incident.id)
    query = select(incidents).where(incidents.c.id.in_(theirs)).order_by(incidents.c.id.desc()).limit(limit)
    return [_incident(row) for row in tx.execute(query)]


def alerts_of(tx: Tx, number: int, only: Collection[int] = ()) -> list[StoredAlert]:
    locks.incidents(tx)
    rows, wanted = tx.execute(select(alerts).filter_by(incident=number).order_by(alerts.c.id)), set(only)
    return [_alert(row) for row in rows if row.id in wanted or not wanted]


def has_firing(tx: Tx, number: int) -> bool:
    return bool(tx.scalar(select(alerts.c.id).filter_by(incident=number, firing=True).limit(1)))


def latest_alert(tx: Tx, key: str) -> StoredAlert | None:
    locks.incidents(tx)
    row = tx.execute(select(alerts).filter_by(key=key).order_by(alerts.c.id.desc()).limit(1)).first()
    return _alert(row) if row else None


def put_alert(tx: Tx, stored: StoredAlert) -> None:
    """One with no id is added."""
    row = {name: getattr(stored, name) for name in ("incident", "key", "batch", "heard_at")}
    row |= {"host": "".join(stored.hosts[:1]), "firing": stored.alert.firing, "detail": dump(stored)}
    tx.execute(alerts.update().filter_by(id=stored.id) if stored.id else alerts.insert(), row)


def log(tx: Tx, number: int, event: str, plan: str = "", **details: Any) -> None:
    row = {"incident": number, "at": time.time(), "event": event, "plan": plan, "details": details}
    tx.execute(events.insert(), row)


def events_of(tx: Tx, number: int) -> list[Row[Any]]:
    return list(tx.execute(select(events).filter_by(incident=number).order_by(events.c.id)))


def count_lately(tx: Tx, *names: str, seconds: float = HOUR) -> int:
    locks.incidents(tx)
    query = select(func.count()).where(events.c.at > time.time() - seconds, events.c.event.in_(names))
    return tx.execute(query).scalar_one()


def _find_if_any(tx: Tx, condition: ColumnElement[bool]) -> list[Incident]:
    return _find(tx, condition) if tx.scalar(select(incidents.c.id).where(condition).limit(1)) else []


def _find(tx: Tx, condition: ColumnElement[bool]) -> list[Incident]:
    locks.incidents(tx)
    query = select(incidents).where(condition).order_by(incidents.c.id)
    return [_incident(row) for row in tx.execute(query)]


def _columns(incident: Incident) -> dict[str, Any]:
    return {name: getattr(incident, name) for name in ("ended_at", "digest", "investigation")} | {
        "detail": dump(incident)
    }


def _incident(row: Row[Any]) -> Incident:
    return load(
        Incident, row.detail | {"id": row.id, "chat": Address.parse(row.conversation), "opened_at": row.opened_at}
    )


def _alert(row: Row[Any]) -> StoredAlert:
    return load(StoredAlert, row.detail | {"id": row.id})
