"""The bot that takes a task. It has nothing of the owner's but the model, and reaches only scratch hosts."""

import contextlib
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from bot.app import App
from bot.config.schema import Config
from bot.exam.box.box import BoxHost, opened_box
from bot.exam.examiner import ADDRESS, ALERT_SOURCE, Candidate, Desk, Record
from bot.exam.task import AnyTask, HardTask
from bot.hosts.files.scratch import Scratch
from bot.hosts.host import LOCAL, Host
from bot.hosts.inventory.inventory import Inventory
from bot.models.roster import Roster

_LEFT_OUT = "The web and code tools are not available here.\n"
_SHARED_NETWORK = (
    "The hosts reach each other on 127.0.10.0/24. A service listens on its host's own address there, "
    "so ask for it by the host's name, never as localhost. "
    "They share one network stack, so a list of one host's ports shows those of all.\n"
)


def owners_paths(owners: Config) -> list[Path]:
    return [*Inventory(owners).protected, owners.workspace]


@contextlib.asynccontextmanager
async def prepared_desk(
    task: AnyTask, hosts: Mapping[str, Host], owners: Config, roster: Roster, record: Record
) -> AsyncIterator[Desk]:
    async with contextlib.AsyncExitStack() as stack:
        machine = await stack.enter_async_context(opened_box("planbot", {}, owners_paths(owners)))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="planbot-exam-")))
        config = _config(task, list(hosts), owners, folder)
        stack.callback(shutil.rmtree, outputs := Scratch(config).folder, ignore_errors=True)
        inventory = _ScratchInventory(config, {**hosts, LOCAL: BoxHost(LOCAL, machine, outputs)})
        make_app = partial(App, config, inventory=inventory, roster=_RecordedRoster(config, roster, record))
        yield Desk(make_app, folder, record)


def _config(task: AnyTask, hosts: list[str], owners: Config, folder: Path) -> Config:
    (workspace := folder / "workspace").mkdir()
    instructions = _LEFT_OUT + _SHARED_NETWORK if isinstance(task, HardTask) else _LEFT_OUT
    (workspace / "AGENTS.md").write_text(instructions, encoding="utf-8")
    settings = {
        "workspace": workspace,
        "state_dir": folder / "state",
        "model": owners.model,
        "models": owners.models,
        "roles": owners.roles,
        # Were anything ever to dial it, it must not be a real web1 from the owner's SSH config.
        "hosts": {host: {"address": f"{host}.invalid", "ssh_config": folder / "none"} for host in hosts},
        "permissions": {"network": "never"},
        "limits": {"command_seconds": 30, "step_seconds": 60},
    }
    return Config.model_validate(settings | _fleet_settings(task) if isinstance(task, HardTask) else settings)


def _fleet_settings(task: HardTask) -> dict[str, Any]:
    reachable = ["localhost", "127.0.0.1", *task.addresses, *task.addresses.values()]
    # A bot with only a terminal opens no port for alerts, so the examiner hands them over itself.
    source = {"token": secrets.token_hex(24), "chat": ADDRESS.route}
    return {
        "groups": task.groups,
        "read_only": {"http_hosts": reachable},
        "alerts": {"sources": {ALERT_SOURCE: source} if task.alert else {}},
    }


class _ScratchInventory(Inventory):
    """Every name leads into a scratch host, the bot's own machine too."""

    def __init__(self, config: Config, hosts: Mapping[str, Host]) -> None:
        super().__init__(config)
        self._scratch_hosts = hosts
        self.protected = ()

    def get(self, name: str) -> Host:
        return self._scratch_hosts[super().get(name).name]

    async def fresh_login(self, name: str) -> None:
        """Nothing can lock the exam out of a scratch host."""


class _RecordedRoster(Roster):
    def __init__(self, config: Config, lender: Roster, record: Record) -> None:
        super().__init__(config)
        self._lender, self._record = lender, record

    def get(self, role: str = "", chosen: str = "") -> Candidate:
        return Candidate(self._lender.get(role, chosen), self._record)
