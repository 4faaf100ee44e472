"""Two bots on one Postgres, each with a config, a `state_dir` and a workspace of its own."""

import pytest

from bot.domain.waiting import cancel
from tests.fakes.rig import Rig
from tests.fakes.waiting import until


class Worker(Rig):
    def __init__(self, bot, name, database):
        (home := bot.home / name).mkdir()
        super().__init__(home, bot.telegram, bot.model)
        self.replies, self.server, self.database = bot.replies, bot.server, database
        self.plans, self.state_dir = self.workspace / "plans", home / "state"

    def configure(self, **settings):
        return super().configure(**{"database": self.database} | settings)

    async def stop(self):
        """Another may go on listening."""
        if self._serving:
            await cancel(self._serving)
            self._serving = None

    async def start(self, **settings):
        await super().start(**settings)
        await until(lambda: self._serving.done() or hasattr(self.app, "_working"))
        return self

    async def refresh(self):
        for mirror in self.app.services.mirrors.values():
            await mirror.refresh()


@pytest.fixture
async def workers(bot, postgres, postgres_template):
    """Neither is started."""
    database = postgres.new_database(postgres_template)
    pair = Worker(bot, "a", database), Worker(bot, "b", database)
    yield pair
    for worker in pair:
        await worker.stop()
