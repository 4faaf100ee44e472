"""Each lane's first job is marked, and on Postgres procrastinate keeps the heartbeats."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("head", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("jobs", sa.Column("ticket", sa.BigInteger))
    op.execute("UPDATE jobs SET head = TRUE WHERE id IN (SELECT min(id) FROM jobs GROUP BY conversation, lane)")
    op.drop_index("ix_jobs_due", "jobs")
    op.create_index("ix_jobs_lane", "jobs", ["lane"])
    op.create_index("ix_jobs_free", "jobs", ["worker", "head", "route", sa.text("due DESC")])
    op.drop_index("ix_jobs_worker", "jobs")
    op.drop_column("workers", "seen_at")
    op.add_column("workers", sa.Column("heartbeat", sa.BigInteger))
