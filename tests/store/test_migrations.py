from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from bot.store import settings, upgrade
from bot.store.schema import all_tables
from tests.fakes.databases import is_ours


def test_the_migrations_build_exactly_the_tables_that_the_code_declares(either_database):
    def rebuild(tx):
        all_tables().drop_all(tx)
        tx.exec_driver_sql("DELETE FROM alembic_version")
        upgrade.bring_up_to_date(tx)
        settings.put(tx, "works", True)
        context = MigrationContext.configure(tx, opts={"include_name": is_ours})
        return context.get_current_revision(), compare_metadata(context, all_tables())

    assert either_database.blocking(rebuild) == (upgrade.VERSION, [])
