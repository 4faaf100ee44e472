"""`planbot plans run`: approve and run a plan from a shell."""

import click

from bot.cli._options import config_option, current_config


@click.command()
@click.argument("file")
@click.option("--yes", is_flag=True, help="Approve without asking, for scripts. Any further question cancels the run.")
@config_option
def command(file: str, yes: bool) -> None:
    """Show a plan's card, ask, and run it. FILE is a plan file or a slug.

    Exits with 0 if every step and check passed, 3 if all that is left is a check without a command, and else 1.
    """
    import asyncio

    from bot.cli._running import run_plan

    raise SystemExit(asyncio.run(run_plan(current_config(), file, yes)))
