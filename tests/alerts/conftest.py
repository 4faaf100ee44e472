import pytest

from tests.fakes.alerts import Monitoring, without_delays


@pytest.fixture
async def monitoring(bot, monkeypatch):
    """Not started yet: `await monitoring.start(**settings)`."""
    without_delays(monkeypatch)
    async with Monitoring(bot) as sender:
        yield sender
