"""`planbot restore`: load a backup into the configured database and folders."""

from pathlib import Path

import click

from bot.cli._options import config_option, current_config


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace the data of a bot that has some, or is running.")
@config_option
def command(file: Path, force: bool) -> None:
    """Load a backup, into SQLite or Postgres."""
    from contextlib import closing

    from bot.bus.presence import anyone_at_work
    from bot.conversation.housekeeping import after_restore
    from bot.domain.problem import Problem
    from bot.store import backup, upgrade
    from bot.store.database import Database
    from bot.store.schema import Tx

    config = current_config()

    def work(tx: Tx) -> bool:
        upgrade.bring_up_to_date(tx)
        if (running := anyone_at_work(tx, database)) and not force:
            raise Problem("store.restore_running")
        if not (force or backup.is_empty(tx, config.state_dir, config.workspace)):
            raise Problem("store.restore_not_empty")
        backup.restore(tx, file, config.state_dir, config.workspace, after_restore)
        return running

    with closing(Database(config.state_dir, config.database, restoring=True)) as database:
        running = database.blocking(work)
    click.echo(f"Restored {file}. No run starts until a person says so." + " Restart the bot now." * running)
