import contextlib
import gc
import signal
import zlib
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings
from sqlalchemy.util import LRUCache

from bot.store import engines
from bot.store.database import Database
from tests.fakes import databases
from tests.fakes.postgres import Postgres
from tests.fakes.rig import rigged
from tests.fakes.sshd import Sshd

LONGEST = {"test_rollout_crashes.py", "test_crashes.py", "test_interleaving.py", "test_chaos.py", "workers", "release"}

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Started in the background, we would pass an ignored Ctrl-C on to the programs under test.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="give the rigs' bots Postgres instead of SQLite")
    parser.addoption("--slow", action="store_true", help="also run the tests that CI has no time for")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The libraries that tests import make millions of objects, and scanning them took a tenth of the time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(10_000)
        gc.enable()


def _mark_unsampled(items):
    """The first case that is kept depends on the test's name, so that tests with the same cases keep different ones."""
    counts = Counter()
    for item in items:
        if sample := item.get_closest_marker("sampled"):
            counts[test := item.nodeid.partition("[")[0]] += 1
            if (counts[test] + zlib.crc32(test.encode())) % sample.kwargs["one_in"]:
                item.add_marker("slow")


@pytest.hookimpl(tryfirst=True)  # before `-m` looks at the marks
def pytest_collection_modifyitems(config, items):
    _mark_unsampled(items)
    if not (config.getoption("--slow") or all("::" in argument for argument in config.args)):  # named tests always run
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    # Files go to the processes in this order, so one that takes minutes must not come last.
    items.sort(key=lambda item: LONGEST.isdisjoint(item.path.parts[-2:]))


@pytest.fixture(autouse=True, scope="session")
def _statements_compiled_once():
    """SQLAlchemy compiles every statement anew for each engine's dialect, and each test has an engine of its own."""
    create_engine, dialects, compiled = engines.create_engine, {}, LRUCache(2000)

    def sharing(url, **options):
        engine = create_engine(url, execution_options={"compiled_cache": compiled}, **options)
        if (first := dialects.get(engine.name)) and first.server_version_info:  # it has connected
            engine.dialect = first
        dialects[engine.name] = engine.dialect
        return engine

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engines, "create_engine", sharing)
        yield


@pytest.fixture(autouse=True)
def _chosen_database(request):
    with contextlib.ExitStack() as stack:
        if request.config.getoption("--postgres"):
            server, template = map(request.getfixturevalue, ("postgres", "postgres_template"))
            stack.enter_context(databases.on_postgres(server, template))
        yield


@pytest.fixture
def database(tmp_path):
    database = Database(tmp_path / "state")
    yield database
    database.close()


@pytest.fixture(scope="session")
def postgres():
    with Postgres(fsync=False) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_template(postgres, tmp_path_factory):
    """A database that has its tables, since copying it is quicker than making them."""
    Database(tmp_path_factory.mktemp("template"), url := postgres.new_database()).close()
    return url


@pytest.fixture(scope="session")
def synapse(tmp_path_factory):
    from tests.fakes.synapse import Synapse

    with Synapse(tmp_path_factory.mktemp("synapse")) as server:
        yield server


@pytest.fixture
async def matrix(synapse, tmp_path_factory):
    from tests.fakes.synapse import Matrix

    async with Matrix(synapse, tmp_path_factory.mktemp("keys")) as accounts:
        yield accounts


@pytest.fixture(params=["sqlite", "postgres"])
def either_database(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else ""
    database = Database(tmp_path / "state", url)
    yield database
    database.close()


@pytest.fixture
async def bot(tmp_path):
    """Not started yet: `await bot.start(**settings)`."""
    async with rigged(tmp_path) as rig:
        yield rig


@pytest.fixture(scope="session")
def web1(tmp_path_factory):
    """The `hosts` section for a real SSH server, shared by tests that leave it as they found it."""
    with Sshd(tmp_path_factory.mktemp("web1") / "ssh") as server:
        yield {"web1": server.config}
