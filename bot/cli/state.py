"""`planbot audit`, `plans record`, `backup` and `restore`: the bot's stored state, from a shell."""

import json
from contextlib import closing
from pathlib import Path

import click

from bot.bus.presence import anyone_at_work
from bot.config.schema import Config
from bot.conversation import sharing
from bot.domain.problem import Problem
from bot.hosts.machine import identify
from bot.plans.folder import PlanFolder
from bot.store import audit, backup, locks, upgrade
from bot.store.database import FILE_NAME, Database
from bot.store.schema import Tx


def print_audit(config: Config, plan: str, host: str, since: float | None, until: float | None) -> None:
    slug, after = plan and (PlanFolder(config.workspace).resolve(plan) or plan), 0
    # Entries are not committed in the order of their ids, so pages that were read at different times could miss one.
    with closing(Database(config.state_dir, config.database)) as database, database.frozen_view() as tx:
        while page := audit.entries(tx, plan=slug, host=host, since=since, until=until, after=after):
            click.echo("\n".join(json.dumps(entry) for entry in page))
            after = page[-1]["id"]


def print_record(config: Config, name: str) -> None:
    from bot.channels.terminal.text import harmless
    from bot.runs.records import latest_record

    with closing(Database(config.state_dir, config.database)) as database:
        file = latest_record(database, PlanFolder(config.workspace).resolve(name) or name)
    click.echo(harmless(file.text), nl=False)


def back_up(config: Config, file: Path, force: bool) -> None:
    if not (config.database or (config.state_dir / FILE_NAME).exists()):
        raise Problem("store.nothing_to_back_up", path=str(config.state_dir))
    if file.exists() and not (force and file.is_file()):
        raise Problem("store.backup_exists", path=str(file))
    with closing(Database(config.state_dir, config.database)) as database:
        sharing.join(config, database)
        backup.write(database, config, file)
    click.echo(f"Saved {file}. It holds conversations and copies of your servers' files: keep it private.")


def restore(config: Config, file: Path, force: bool) -> None:
    from bot.conversation.housekeeping import after_restore

    def work(tx: Tx) -> bool:
        locks.everything(tx)
        upgrade.bring_up_to_date(tx)
        if (running := anyone_at_work(tx, database)) and not force:
            raise Problem("store.restore_running")
        if not (force or backup.is_empty(tx, config.state_dir, config.workspace)):
            raise Problem("store.restore_not_empty")
        backup.restore(tx, file, config.state_dir, config.workspace, after_restore)
        for mirror in sharing.mirrors(config, database).values():
            mirror.start_over(tx)
        return running

    with closing(Database(config.state_dir, config.database, restoring=True)) as database:
        running = database.blocking(work)
        identify(database, restored=True)
        sharing.join(config, database)
    click.echo(f"Restored {file}. No run starts until a person says so." + " Restart the bot now." * running)
