import pytest

from bot.config.schema import Config
from bot.models import transport
from bot.models.roster import Roster
from tests.fakes.model import FakeModel
from tests.fakes.model_apis import APIS


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(transport, "PAUSES", (0.001,) * len(transport.PAUSES))


@pytest.fixture
async def fake():
    async with FakeModel() as server:
        yield server


@pytest.fixture
async def roster():
    made = []

    def make(**settings):
        made.append(Roster(Config(**settings)))
        return made[-1]

    yield make
    for each in made:
        await each.close()


@pytest.fixture
def connect(fake, roster):
    return lambda provider="openai-compatible", **overrides: roster(model=fake.config(provider, **overrides)).get()


@pytest.fixture(params=[api.provider for api in APIS.values()])
def provider(request):
    return request.param
