"""Exchanging with Postgres what the other workers need of this one's folders."""

import asyncio
from contextlib import closing, suppress

from bot.config.schema import Config
from bot.hosts.inventory import own_key
from bot.hosts.ssh.pinned_keys import PinnedKeys
from bot.plans.mirror import PlanMirror
from bot.store import vault
from bot.store.database import Database, StoreTrouble
from bot.store.mirror import Mirror

POLL_SECONDS = 1.0


def mirrors(config: Config, database: Database) -> dict[str, Mirror]:
    folders = {kind: PlanMirror(database, config.workspace, kind) for kind in ("plans", "runbooks")}
    return {**folders, "known_hosts": PinnedKeys(database, config.state_dir / "known_hosts")}


def join(config: Config, database: Database) -> None:
    """Take up what the others have, and hand in what an earlier release or a restore has left here. It blocks."""
    if not database.shared:
        return
    database.blocking(vault.enrol, config)
    database.blocking(own_key.share, config)
    for folder in ("snapshots", "attachments"):
        here = {f"{folder}/{file.name}" for file in (config.state_dir / folder).glob("[0-9a-f]*")}
        for name in here - database.blocking(vault.names, folder):
            database.blocking(vault.put, config, name)
    for mirror in mirrors(config, database).values():
        mirror.refresh_blocking()


def refresh_folders(config: Config) -> None:
    """For a command that reads them on a machine where no worker may be running. It blocks."""
    with closing(Database(config.state_dir, config.database)) as database:
        join(config, database)


async def follow(*followed: Mirror) -> None:
    """Until cancelled."""
    while True:
        await asyncio.sleep(POLL_SECONDS)
        with suppress(StoreTrouble):
            for mirror in followed:
                await mirror.refresh()
