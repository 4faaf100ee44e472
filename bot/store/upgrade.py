"""Creating the tables, and migrating ones that an earlier release made."""

from pathlib import Path

from sqlalchemy import Column, MetaData, String, Table, inspect, select

from bot.domain.problem import Problem
from bot.store import locks
from bot.store.quick_read import VERSION as VERSION
from bot.store.schema import Tx, all_tables

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def bring_up_to_date(tx: Tx) -> None:
    """Alembic takes half a second to import, so only a database that is behind pays for it."""
    if not is_blank(tx) and tx.scalar(select(_version.c.version_num)) == VERSION:
        return
    locks.everything(tx)
    if is_blank(tx):
        all_tables().create_all(tx)
        _version.create(tx)
        tx.execute(_version.insert().values(version_num=VERSION))
    elif (found := tx.scalar(select(_version.c.version_num)) or "") > VERSION:
        raise Problem("store.newer", found=found, known=VERSION)
    elif found != VERSION:
        _migrate(tx, VERSION)


def is_blank(tx: Tx) -> bool:
    return not inspect(tx).has_table(_version.name)


def go_back(tx: Tx, version: str) -> MetaData:
    """Replace our tables with the empty ones of an earlier format, and return those."""
    all_tables().drop_all(tx)
    tx.execute(_version.delete())
    others, earlier = inspect(tx).get_table_names(), MetaData()
    _migrate(tx, version)
    earlier.reflect(tx, only=lambda name, _: name not in others)
    # To the database JSON is text, so only our declarations tell the two apart.
    declared = {str(column): column.type for table in all_tables().sorted_tables for column in table.c}
    for column in (column for table in earlier.sorted_tables for column in table.c):
        column.type = declared.get(str(column), column.type)
    return earlier


def _migrate(tx: Tx, version: str) -> None:
    from alembic import command
    from alembic.config import Config

    settings = Config(attributes={"connection": tx})
    settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(settings, version)
