import tempfile
from pathlib import Path

import pytest

from tests.fakes.fleet import fleet
from tests.fakes.sshd import Sshd
from tests.runs.rig import Rig


@pytest.fixture(scope="session")
def web1(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("web1")) as server:
        yield server


@pytest.fixture
def remote(web1):
    """A scratch folder on web1."""
    return Path(tempfile.mkdtemp(dir=web1.home))


@pytest.fixture
async def rig(tmp_path, web1):
    async with Rig(tmp_path, hosts={"web1": web1.config}, secrets={"db": "s3cr3t-'pa$$ word"}) as rig:
        yield rig


@pytest.fixture
def settings(web1, remote):
    return fleet(web1, remote, 5, secrets={"db": "s3cr3t word"})
