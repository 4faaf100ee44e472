"""What was changed on which hosts, from the audit log: folded for a message, and in full for a file."""

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from typing import Any

from sqlalchemy import Row

from bot.config.schema import Config
from bot.domain.chat import File
from bot.domain.host_names import by_number, host_ranges
from bot.domain.markdown import code, paragraphs
from bot.domain.problem import Phrase, Problem
from bot.hosts.inventory.inventory import Inventory
from bot.i18n.texts import Texts
from bot.store import audit, people
from bot.store.database import Database

PERIOD = re.compile(r"([0-9]{1,4})([hdw])", re.IGNORECASE)
_SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400}
_ACTION, _HOSTS, _LINES = 100, 120, 12  # how much of each a message shows


@dataclass
class _Batch:
    """One go of a run, or one change in Agent mode."""

    first: Row[Any]
    approvers: list[str]
    source: dict[str, Any] = field(default_factory=dict)
    changes: dict[object, Row[Any]] = field(default_factory=dict)
    person: str = ""


@dataclass(frozen=True)
class ChangeLog:
    database: Database
    config: Config
    inventory: Inventory
    mask: Callable[[str], str]
    texts: Texts

    def tell(self, target: str, period: str, room: int) -> tuple[str, File | None]:
        """Newest first. There is a file if the text leaves anything out. It blocks."""
        if not (span := PERIOD.fullmatch(period or "30d")):
            raise Problem("runbooks.history_usage")
        since = max(0, time.time() - int(span[1]) * _SECONDS[span[2].lower()])
        hosts = self.inventory.members(target) if target else ()
        with self.database.frozen_view() as tx:
            batches = _batches(audit.changes(tx, hosts, since))[::-1]
            name_of = cache(partial(people.name_of, tx))
            for batch in batches:
                batch.person, batch.approvers = name_of(batch.first.person), list(map(name_of, batch.approvers))
        for host in () if batches else hosts:
            self.inventory.get(host)  # one that has left the config still has its history
        key = "runbooks.history" if batches else "runbooks.no_history"
        place = self.inventory.spelt(target) or Phrase("runs.this_machine" if target else "runbooks.all_hosts")
        head = self.texts(key, hosts=place, since=datetime.fromtimestamp(since, self.config.zone))
        mask, shown, whole = cache(self.mask), list[str](), True
        for batch in batches:
            lines, complete = self._folded(batch, mask)
            if (room := room - len(text := "\n".join([self._head(batch), *lines]))) < 0 and shown:
                whole = False
                break
            shown.append(text)
            whole &= complete
        if whole:
            return paragraphs(head, *shown), None
        return paragraphs(head, *shown), File("history.md", paragraphs(head, *(self._full(b, mask) for b in batches)))

    def _head(self, batch: _Batch) -> str:
        first, texts, source = batch.first, self.texts, batch.source
        key = f"runbooks.history_{first.details.get('purpose', 'run')}" if first.plan else "runbooks.history_agent"
        parts = [texts(key, time=self._time(first), slug=first.plan, revision=first.revision, person=batch.person)]
        parts += [code(f"{name}={value}"[:_ACTION]) for name, value in source.get("values", {}).items()]
        if commit := source.get("commit"):
            parts.append(texts("runbooks.uncommitted" if source["uncommitted"] else "runbooks.commit", id=commit[:10]))
        if batch.approvers:
            parts.append(texts("runs.approved_by", people=", ".join(batch.approvers)))
        return " ".join(parts)

    def _folded(self, batch: _Batch, mask: Callable[[str], str]) -> tuple[list[str], bool]:
        """A line for each step and outcome, trouble first if not all fit, and whether that says everything."""
        alike: dict[object, list[Row[Any]]] = {}
        for row in batch.changes.values():
            alike.setdefault(tuple(map(row.details.get, ("kind", "number", "outcome"))), []).append(row)
        steps, lines, whole = list(alike.values()), [], len(alike) <= _LINES
        if not whole:
            steps.sort(key=lambda rows: rows[0].details.get("outcome") in ("done", "unchanged"))
        for rows in steps[:_LINES]:
            rows.sort(key=lambda row: by_number(row.host))
            action, *others = dict.fromkeys(mask(row.details["action"] or row.details.get("tool", "")) for row in rows)
            shown: str = code(action if len(action) <= _ACTION else f"{action[: _ACTION - 1]}…")
            shown += f" {self.texts('runbooks.alike', number=len(others))}" if others else ""
            lines.append(f"- {self._outcome(rows, _HOSTS)} — {shown}")
            whole &= not others and len(action) <= _ACTION and self._outcome(rows, _HOSTS) == self._outcome(rows)
        return lines + [self.texts("plans.card_more", count=len(steps) - _LINES)] * (len(steps) > _LINES), whole

    def _full(self, batch: _Batch, mask: Callable[[str], str]) -> str:
        rows = reversed(batch.changes.values())
        lines = (f"- {self._time(row)} {self._outcome([row])} — {code(mask(row.details['action']))}" for row in rows)
        return "\n".join([self._head(batch), *lines])

    def _outcome(self, rows: list[Row[Any]], room: int | None = None) -> str:
        outcome = rows[0].details.get("outcome", "").replace("manual", "not_run")
        hosts = host_ranges(dict.fromkeys(row.host or self.texts.plain("runs.this_machine") for row in rows), room)
        word = Phrase(f"runs.is_{outcome}" if outcome else "runbooks.begun")
        return self.texts("runbooks.outcome", hosts=hosts, outcome=word)

    def _time(self, row: Row[Any]) -> str:
        return f"{datetime.fromtimestamp(row.at, self.config.zone):%Y-%m-%d %H:%M}"


def _batches(rows: Iterable[Row[Any]]) -> list[_Batch]:
    found: list[_Batch] = []
    going: dict[object, _Batch] = {}
    sources: dict[tuple[str, int], dict[str, Any]] = {}
    allowers: dict[str, list[str]] = {}
    for row in rows:
        details = row.details
        what = row.host, *map(details.get, ("number", "action", "for_host"))
        if row.event == "sourced":
            sources[row.plan, row.revision] = details
        elif row.event == "run_started":
            going.pop(row.plan, None)
        elif row.event == "allowed":
            allowers.setdefault(row.conversation, []).append(row.person)
        elif row.plan:
            batch = going.get(row.plan)
            if not batch or what in batch.changes or batch.first.details["purpose"] != details["purpose"]:
                source = sources.get((row.plan, row.revision), {})
                batch = going[row.plan] = _Batch(row, details["approvers"] or [row.person], source)
                found.append(batch)
            batch.changes[what] = row
        elif row.event == "change" and (batch := going.pop((row.conversation, what), None)):
            batch.changes[what] = row  # its outcome
        else:
            allowed_by = allowers.pop(row.conversation, []) if details.get("asked") else []
            found.append(_Batch(row, list(dict.fromkeys(allowed_by)), changes={what: row}))
            going[row.conversation, what] = found[-1]
    return found
