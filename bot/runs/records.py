"""Fetching the whole record of a plan's latest run."""

from sqlalchemy import select

from bot.domain.chat import File
from bot.domain.problem import Problem
from bot.plans import ledger
from bot.runs import journal, receipt
from bot.store.database import Database
from bot.store.tables import runs


def latest_record(database: Database, slug: str) -> File:
    """A run that was called off before it began doesn't count. It blocks, but holds up no transaction."""
    with database.frozen_view() as tx:
        rows = tx.execute(select(runs.c.id, runs.c.detail).filter_by(slug=slug).order_by(runs.c.id.desc())).all()
        if not (begun := [row.id for row in rows if row.detail.get("spent")]):
            raise Problem("runbooks.never_ran" if ledger.get(tx, slug) else "chat.no_such_plan", name=slug[:80])
        run = journal.get(tx, begun[0])
    return receipt.record(run)
