"""Storing and loading runs, under their plan's lock. A list across plans takes none: `get` a run to change it."""

from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Row, bindparam, select, true

from bot.runs.run import UNDER_WAY, Entry, Progress, Run
from bot.runs.spec import Kind, Spec
from bot.store import audit, locks
from bot.store.schema import Tx, dump, load
from bot.store.tables import run_entries, runs

_RECORD = run_entries.update().where(run_entries.c.run == bindparam("of"), run_entries.c.position == bindparam("at"))


def add(tx: Tx, run: Run) -> Run:
    locks.plan(tx, run.slug)
    row = {**_row(run), "spec": dump(run.spec)}
    run = replace(run, id=tx.execute(runs.insert().returning(runs.c.id), row).scalar_one())
    rows = [{"run": run.id, "position": entry.position, **_entry_row(entry)} for entry in run.entries]
    tx.execute(run_entries.insert(), rows)
    return run


def update(tx: Tx, run: Run, **changes: Any) -> Run:
    """Store the run with these changes. Entries go through `record`."""
    locks.plan(tx, run.slug)
    run = replace(run, **changes)
    tx.execute(runs.update().where(runs.c.id == run.id), _row(run))
    return run


def record(tx: Tx, run: Run, *entries: Entry) -> Run:
    if not entries:
        return run
    locks.plan(tx, run.slug)
    tx.execute(_RECORD, [{"of": run.id, "at": entry.position, **_entry_row(entry)} for entry in entries])
    latest: dict[int, Entry] = {}
    for entry in entries:
        before = latest.get(entry.position, run.entries[entry.position])
        if entry.progress not in (before.progress, Progress.WAITING, Progress.RUNNING):
            add_to_history(tx, run, entry)
        latest[entry.position] = entry
    return run.having(*entries)


def add_to_history(tx: Tx, run: Run, entry: Entry) -> None:
    task = entry.task
    if task.kind not in (Kind.CHECK, Kind.WAIT) or task.may_write:
        about = {"person": run.person, "plan": run.slug, "conversation": run.address.key}
        what = {"action": task.command or task.path or task.step.text, "outcome": entry.progress}
        details = {"purpose": run.purpose, "kind": task.kind, "number": task.number, "approvers": run.approvers}
        details |= {} if task.for_host is None else {"for_host": task.for_host}
        audit.append(tx, "change", revision=run.revision, host=task.host, **about, **what, **details)


def get(tx: Tx, run: int) -> Run:
    locks.plan(tx, tx.scalar(select(runs.c.slug).filter_by(id=run)) or "")
    return _find(tx, runs.c.id == run)[0]


def of_plan(tx: Tx, slug: str) -> list[Run]:
    """Newest first."""
    locks.plan(tx, slug)
    return _find(tx, runs.c.slug == slug, limit=50)


def has_run(tx: Tx, slug: str, after: int = 0) -> bool:
    """Whether a run or an undo of the plan may have changed things."""
    locks.plan(tx, slug)
    details = tx.scalars(select(runs.c.detail).where(runs.c.slug == slug, runs.c.id > after))
    return any(detail.get("spent") for detail in details.all())


def under_way(tx: Tx, slug: str = "") -> list[Run]:
    if slug:
        locks.plan(tx, slug)
    return _find(tx, runs.c.stage.in_(UNDER_WAY) & ((runs.c.slug == slug) if slug else true()))


def holders(tx: Tx) -> list[Run]:
    return _find(tx, runs.c.holding)


def busy(tx: Tx, now: float) -> list[Run]:
    """Runs that may have a process at work on a host."""
    return _find(tx, runs.c.id.in_(select(run_entries.c.run).where(run_entries.c.busy_until > now)))


def _find(tx: Tx, condition: ColumnElement[bool], limit: int | None = None) -> list[Run]:
    rows = tx.execute(select(runs).where(condition).order_by(runs.c.id.desc()).limit(limit)).all()
    return [_run(tx, row) for row in rows]


def _run(tx: Tx, row: Row[Any]) -> Run:
    if row.spec is None:  # it is rewritten below
        locks.plan(tx, row.slug)
        row = tx.execute(select(runs).filter_by(id=row.id)).one()
    stored = tx.scalars(select(run_entries.c.detail).filter_by(run=row.id).order_by(run_entries.c.position)).all()
    if row.spec is None:
        from bot.runs.format_0001 import upgrade

        spec, stored = upgrade(tx, row, stored)
    else:
        spec = load(Spec, row.spec)
    entries = [load(Entry, {**entry, "task": task}) for entry, task in zip(stored, spec.tasks, strict=True)]
    return load(Run, {**row.detail, "id": row.id, "state": row.stage, "spec": spec, "entries": entries})


def _row(run: Run) -> dict[str, Any]:
    return {"slug": run.slug, "stage": run.state, "holding": run.holding, "detail": dump(run)}


def _entry_row(entry: Entry) -> dict[str, Any]:
    return {"busy_until": entry.busy_until if entry.in_doubt else 0, "detail": dump(entry)}
