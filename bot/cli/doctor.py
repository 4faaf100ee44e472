"""`planbot doctor`: try each configured part, and say how to mend what is wrong."""

import click

from bot.cli._options import config_option, named_config_file


@click.command()
@config_option
def command() -> None:
    """Check the config, models, platforms and hosts. Exits with 1 on any fault."""
    import asyncio

    from bot.cli._examination import examine

    raise SystemExit(0 if asyncio.run(examine(named_config_file())) else 1)
