"""`planbot chat`: the bot in this terminal."""

import click

from bot.cli._options import config_option, current_config


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Read and write JSON lines.")
@config_option
def command(as_json: bool) -> None:
    """Chat in this terminal. Needs no config.

    With piped input, takes one message a line, each after the last turn has ended.
    """
    import asyncio

    from bot.cli._chatting import chat

    raise SystemExit(asyncio.run(chat(current_config(), as_json)))
