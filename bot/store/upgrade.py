"""Creating the tables, and migrating ones that an earlier release made."""

from pathlib import Path

from sqlalchemy import Column, MetaData, String, Table, inspect, select

from bot.domain.problem import Problem
from bot.store.quick_read import VERSION as VERSION
from bot.store.schema import Tx, all_tables

MIGRATIONS = Path(__file__).parent / "migrations"

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def bring_up_to_date(tx: Tx) -> None:
    """Alembic takes half a second to import, so only a database that is behind pays for it."""
    if not inspect(tx).has_table(_version.name):
        all_tables().create_all(tx)
        _version.create(tx)
        tx.execute(_version.insert().values(version_num=VERSION))
    elif (found := tx.scalar(select(_version.c.version_num)) or "") > VERSION:
        raise Problem("store.newer", found=found, known=VERSION)
    elif found != VERSION:
        migrate(tx)


def migrate(tx: Tx) -> None:
    from alembic import command
    from alembic.config import Config

    settings = Config(attributes={"connection": tx})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")
