import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from bot.config.schema import Config
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.probe import Level, probe
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.policy.commands.rules import load_rules
from tests.fakes.sshd import Sshd, require

SECRET = "the bot's own"


class Place:
    """A machine, a scratch folder on it that its account owns, and the bot's own files beside that."""

    def __init__(self, server=None, **host):
        self.server, self.name = server, "web1" if server else ""
        self.root = Path(tempfile.mkdtemp(prefix="sandbox-", dir="/tmp")).resolve()
        self.folder, self.state, self.secret = self.root / "work", self.root / "state", self.root / "config.yaml"
        self.folder.mkdir()
        self.state.mkdir()
        for path in (self.secret, self.state / "database"):
            path.write_text(SECRET)
        self.give(self.root, self.folder, self.state, self.secret)
        hosts = {"web1": {**server.config, **host}} if server else {}
        settings = {"workspace": self.folder, "state_dir": self.state, "read_only": {"hide": [self.secret]}}
        self.inventory = Inventory(Config.model_validate({**settings, "hosts": hosts}))
        self.shell = ReadOnlyShell(self.inventory, load_rules())

    def give(self, *paths):
        if self.server:
            self.server.give(*paths)

    def pretend(self, change):
        """Carry on as if the probe had found `change(what it really finds)`."""

        async def changed(host):
            return change(await probe(host))

        self.shell = ReadOnlyShell(self.inventory, load_rules(), probe=changed)

    def use(self, **fields):
        self.pretend(lambda found: replace(found, sandbox=replace(found.sandbox, **fields)))

    async def confined(self, command, seconds=60, **options):
        return await self.shell.run(self.name, f"cd {self.folder}; {command}", seconds=seconds, **options)

    async def unconfined(self, command):
        return await self.inventory.get(self.name).run(f"cd {self.folder}; {command}", seconds=60)


@pytest.fixture(scope="package")
def servers(tmp_path_factory):
    started = {}

    def server(**options):
        if (key := str(options)) not in started:
            started[key] = Sshd(tmp_path_factory.mktemp("sshd"), **options).__enter__()
        return started[key]

    yield server
    for each in started.values():
        each.__exit__()


@pytest.fixture
async def visit(servers):
    places = []
    accounts = {"ssh": {}, "guest": {"unprivileged": True}, "sudoer": {"unprivileged": True, "sudo": True}}

    async def visit(where, **host):
        require(sys.platform == "linux", "Linux")
        if where in ("guest", "sudoer") and os.geteuid():
            pytest.skip("the other cases already run unprivileged")
        places.append(place := Place(servers(**accounts[where]) if where != "local" else None, **host))
        if not host:
            require(await place.shell.level(place.name) is Level.ENFORCED, "Landlock")
        return place

    yield visit
    for place in places:
        await place.inventory.close()
        shutil.rmtree(place.root, ignore_errors=True)
