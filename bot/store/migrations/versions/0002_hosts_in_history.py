"""History by host, and jobs without envelopes."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("audit", sa.Column("host", sa.Text, nullable=False, server_default=""))
    op.create_index("ix_audit_host", "audit", ["host"])
    op.add_column("runs", sa.Column("spec", sa.Text))  # an older run's is compiled from its text when it is read
    _rewrite("jobs", "payload", "turn", _unwrap_fallback)
    _rewrite("jobs", "payload", "requeue", lambda wait: wait["with"])
    op.execute("UPDATE jobs SET kind = 'open_step' WHERE kind = 'requeue'")
    for kind in ("permission", "choice"):
        _rewrite("questions", "subject", kind, lambda subject: subject | {"turn": _unwrap_fallback(subject["turn"])})


def _unwrap_fallback(turn: dict[str, Any]) -> dict[str, Any]:
    return turn | {"fallback": turn["fallback"]["payload"]} if turn.get("fallback") else turn


def _rewrite(name: str, column: str, kind: str, change: Callable[[Any], Any]) -> None:
    table, tx = sa.table(name, sa.column("id"), sa.column("kind"), sa.column(column)), op.get_bind()
    for row, value in tx.execute(sa.select(table.c.id, table.c[column]).where(table.c.kind == kind)).all():
        tx.execute(table.update().where(table.c.id == row).values({column: json.dumps(change(json.loads(value)))}))
