import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from bot.hosts.host import Host
from bot.hosts.inventory.inventory import Inventory
from tests.fakes.machines import config_in
from tests.fakes.sshd import Sshd


@pytest.fixture(scope="session")
def plain_server(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture(scope="session")
def server_without_sftp(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("sshd"), extra_config="Subsystem sftp /bin/false") as server:
        yield server


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    """Keeps the real ~/.ssh and agent out of the test."""
    (tmp_path / "home/.ssh").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return tmp_path / "home"


@pytest.fixture
async def fleet_of(tmp_path, own_home):
    fleets = []

    def make(hosts=None, *, config=None, **more):
        fleets.append(Inventory(config or config_in(tmp_path, hosts, **more)))
        return fleets[-1]

    yield make
    for inventory in fleets:
        await inventory.close()


@dataclass
class Site:
    host: Host
    folder: Path  # empty, and the test's own
    start: Path  # where relative paths start
    inventory: Inventory


@pytest.fixture
def site(request, tmp_path, fleet_of):
    """Parametrise it with local, ssh, files_only or no_sftp."""
    if request.param == "local":
        inventory, name, start = fleet_of(), "", tmp_path / "workspace"
    else:
        server = request.getfixturevalue("server_without_sftp" if request.param == "no_sftp" else "plain_server")
        entry = {**server.config, "files_only": request.param == "files_only", "sudo": False}
        inventory, name, start = fleet_of({"web1": entry}), "web1", server.home
    folder = Path(tempfile.mkdtemp(dir=start))
    yield Site(inventory.get(name), folder, start, inventory)
    shutil.rmtree(folder)
