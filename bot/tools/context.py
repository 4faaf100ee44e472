"""What a tool has to work with."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.domain.turn import Turn
from bot.hosts.files.scratch import Scratch
from bot.hosts.files.snapshots import Snapshots
from bot.hosts.host import Host
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.i18n.texts import Texts
from bot.integrations.background import Background
from bot.models.model import Model
from bot.models.roster import Roster
from bot.policy.commands.rules import Rules
from bot.policy.secrets import Masker
from bot.skills.catalog import SkillCatalog
from bot.store.conversations import Conversation
from bot.store.database import Database
from bot.store.mirror import Mirror

S = TypeVar("S")


@dataclass(frozen=True)
class Services:
    """The parts that outlive a call."""

    config: Config
    database: Database
    inventory: Inventory
    shell: ReadOnlyShell
    rules: Rules
    masker: Masker
    snapshots: Snapshots
    scratch: Scratch
    catalog: SkillCatalog
    roster: Roster
    mirrors: Mapping[str, Mirror]  # by the name of the folder or file
    background: Background
    _started: dict[Any, Any] = field(default_factory=dict)

    def on_demand(self, make: Callable[[Config], S]) -> S:
        """The one instance of something rarely needed, such as a language server, made when first asked for.

        It may have `problems` and `close`.
        """
        if make not in self._started:
            self._started[make] = make(self.config)
        return self._started[make]  # type: ignore[no-any-return]

    def problems(self) -> list[Problem]:
        """What is broken and being skipped."""
        return [
            *self.catalog.problems(),
            *(found for each in self._started.values() for found in getattr(each, "problems", ())),
        ]

    async def close(self) -> None:
        for service in (*self._started.values(), self.background, self.roster, self.inventory):
            if hasattr(service, "close"):
                await service.close()


@dataclass(frozen=True)
class Context:
    services: Services
    turn: Turn
    conversation: Conversation
    in_group: bool = False  # the call is one of many, and its result will be compared with theirs

    @property
    def texts(self) -> Texts:
        return Texts(self.conversation.language, self.turn.address.platform)

    @property
    def folder(self) -> Path:
        """Where local paths and commands start."""
        return Path(self.conversation.folder) if self.conversation.folder else self.services.config.workspace

    @property
    def characters(self) -> int:
        """How long a result may be: a quarter of a small context at most."""
        return min(self.services.config.limits.output_characters, self.model.context_tokens * 3 // 4)

    @property
    def model(self) -> Model:
        if self.turn.mode.subagent:
            inherited = "" if "subagent" in self.services.config.roles else self.conversation.model
            return self.services.roster.get("subagent", self.turn.model or inherited)
        return self.services.roster.get(self.turn.mode.value, self.conversation.model)

    @property
    def scope(self) -> str:
        """Where this turn's snapshots go."""
        step = self.conversation.open_step
        return step.scope if step and self.turn.in_step else edits_scope(self.turn.address.key)

    def locate(self, host: str, path: str) -> tuple[Host, str]:
        machine = self.services.inventory.get(host)
        moved = self.conversation.folder and not machine.name and not path.startswith("~")
        return machine, str(self.folder / path) if moved else path

    def in_folder(self, host: str, command: str) -> str:
        moved = self.conversation.folder and not self.services.inventory.get(host).name
        return f"cd {shlex.quote(self.conversation.folder)} && {{ {command}\n}}" if moved else command


def edits_scope(conversation: str) -> str:
    return f"edits:{conversation}"
