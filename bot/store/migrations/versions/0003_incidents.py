"""Incidents, their alerts and their record."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_TABLES: dict[str, dict[str, sa.types.TypeEngine]] = {  # type: ignore[type-arg]
    "incidents": {
        "conversation": sa.Text(),
        "opened_at": sa.Double(),
        "ended_at": sa.Double(),
        "digest": sa.Double(),
        "investigation": sa.Text(),
        "detail": sa.Text(),
    },
    "alerts": {
        "incident": _SERIAL,
        "key": sa.Text(),
        "host": sa.Text(),
        "batch": sa.Text(),
        "firing": sa.Boolean(),
        "heard_at": sa.Double(),
        "detail": sa.Text(),
    },
    "incident_events": {
        "incident": _SERIAL,
        "at": sa.Double(),
        "event": sa.Text(),
        "plan": sa.Text(),
        "details": sa.Text(),
    },
}
_INDEXED = {
    "incidents": ("opened_at", "ended_at", "digest", "investigation"),
    "alerts": ("incident", "key", "host", "batch"),
    "incident_events": ("incident", "at", "plan"),
}


def upgrade() -> None:
    for table, kinds in _TABLES.items():
        columns = [sa.Column(name, kind, nullable=False) for name, kind in {"id": _SERIAL, **kinds}.items()]
        op.create_table(table, *columns, sa.PrimaryKeyConstraint("id", name=f"pk_{table}"), sqlite_autoincrement=True)
        for column in _INDEXED[table]:
            op.create_index(f"ix_{table}_{column}", table, [column])
