"""`planbot backup`: save the bot's state to one file."""

from pathlib import Path

import click

from bot.cli._options import config_option, current_config


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@config_option
def command(file: Path, force: bool) -> None:
    """Save the database, plans, snapshots and host keys. The bot may keep running."""
    from contextlib import closing

    from bot.domain.problem import Problem
    from bot.store import backup
    from bot.store.database import FILE_NAME, Database

    config = current_config()
    if not (config.database or (config.state_dir / FILE_NAME).exists()):
        raise Problem("store.nothing_to_back_up", path=str(config.state_dir))
    if file.exists() and not (force and file.is_file()):
        raise Problem("store.backup_exists", path=str(file))
    with closing(Database(config.state_dir, config.database)) as database:
        backup.write(database, config.workspace, file)
    click.echo(f"Saved {file}. It holds conversations and copies of your servers' files: keep it private.")
