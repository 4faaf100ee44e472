"""A bot in a process of its own, which SIGKILL ends at a chosen write to the journal."""

import asyncio
import os
import re
import signal

from sqlalchemy import Engine, event

from bot.policy.risks import command_risks
from bot.store.database import Database
from tests.fakes.databases import url_for
from tests.runs.rig import Rig

PRELOADED = [
    __name__,
    "paramiko",
    "procrastinate",
    "psycopg",
    "sqlalchemy.dialects.sqlite",
    "sqlalchemy.dialects.postgresql",
]

command_risks("echo x")  # loads the rules once, before the forks


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class DyingDatabase(Database):
    def __init__(self, folder, writes, after_commit):
        self._left, self._after_commit, self._writing = writes, after_commit, set()
        super().__init__(folder / "state", url_for(folder))
        event.listen(Engine, "before_cursor_execute", self._watch)
        event.listen(Engine, "commit", self._committing)

    def _watch(self, connection, cursor, statement, *rest):
        if re.match(r"(INSERT INTO|UPDATE) (runs|run_entries|snapshots)\b", statement):
            self._writing.add(connection)
        elif statement.endswith("; COMMIT"):
            self._committing(connection)

    def _committing(self, connection):
        self._left -= connection in self._writing
        self._writing.discard(connection)
        if self._left <= 0 and not self._after_commit:
            die()

    async def do(self, work, /, *args, **kwargs):
        result = await super().do(work, *args, **kwargs)
        if self._left <= 0:
            die()
        return result


def work(folder, settings, writes=10**6, after_commit=False):
    async def serve():
        async with Rig(folder, DyingDatabase(folder, writes, after_commit), **settings) as rig:
            await rig.settled()

    asyncio.run(serve())
