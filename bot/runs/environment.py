"""What runs work with."""

from dataclasses import dataclass

from bot.approvals.rights import Rights
from bot.bus import jobs, outbox
from bot.bus.jobs import Job
from bot.config.schema import Config
from bot.domain.chat import File
from bot.hosts.files.snapshots import Snapshots
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.policy.commands.rules import Rules
from bot.policy.secrets import Masker
from bot.skills.catalog import SkillCatalog
from bot.store.database import Database
from bot.store.schema import Tx


@dataclass(frozen=True)
class Environment:
    config: Config
    database: Database
    inventory: Inventory
    shell: ReadOnlyShell
    rules: Rules
    masker: Masker
    snapshots: Snapshots
    catalog: SkillCatalog
    rights: Rights

    async def reply(self, job: Job, text: str, file: File | None = None) -> None:
        """End a job with a message."""

        def reply(tx: Tx) -> None:
            jobs.finish(tx, job)
            outbox.say(tx, job.address, text, file)

        await self.database.do(reply)
