"""The database that the rigs give a bot: SQLite, or with `pytest --postgres` a new one on a real Postgres."""

import contextlib
from contextlib import closing

from sqlalchemy import select

from bot.store.database import FILE_NAME, Database
from bot.store.schema import all_tables

_makers = []  # of new databases, while a test runs on Postgres


@contextlib.contextmanager
def on_postgres(server, template):
    made = []

    def make():
        made.append(server.new_database(template))
        return server.through_socket(made[-1])

    _makers.append(make)
    try:
        yield
    finally:
        _makers.pop()
        for url in made:
            server.drop_database(url)


def url_for(home):
    """The `database` setting of the bot in this folder. It is kept in a file, for the test's other processes."""
    file = home / "database-url"
    if _makers and not file.exists():
        home.mkdir(parents=True, exist_ok=True)
        file.write_text(_makers[-1]())
    return file.read_text() if file.exists() else ""


def everything_stored(home):
    if not (url := url_for(home)):
        return b"".join(file.read_bytes() for file in (home / "state").glob(f"{FILE_NAME}*")).decode("latin-1")
    with closing(Database(home / "state", url)) as database, database.frozen_view() as tx:
        return repr([tx.execute(select(table)).all() for table in all_tables().sorted_tables])


def is_ours(name, kind, parents):
    """For Alembic's comparisons, which should pass over the engine's tables."""
    return kind != "table" or not name.startswith("procrastinate_")
