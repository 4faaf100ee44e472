"""Sparing the loops that poll the database their queries, while SQLite says that nothing has been written."""

import time

from bot.store.database import Database

TRUSTED_SECONDS = 5.0  # then a loop looks anyway, which is also how it finds a damaged or deleted file


class OutsideChanges:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen: object = None
        self._trusted_until = 0.0

    def possible(self) -> bool:
        """Whether another process may have written since this last said yes. On Postgres it always says yes."""
        version = self._database.version()
        if version and version.outside == self._seen and time.monotonic() < self._trusted_until:
            return False
        self._seen, self._trusted_until = version and version.outside, time.monotonic() + TRUSTED_SECONDS
        return True
