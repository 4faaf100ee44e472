"""`planbot run`: serve the configured platforms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from bot.cli._options import config_option, current_config

if TYPE_CHECKING:
    from bot.config.schema import Config


@click.command()
@config_option
def command() -> None:
    """Serve Telegram and Slack."""
    import asyncio

    config = current_config()
    if not (config.telegram or config.slack):
        raise click.ClickException("No platform is configured. Run `planbot init`, or `planbot chat` for the terminal.")
    asyncio.run(_serve(config))


async def _serve(config: Config) -> None:
    import asyncio
    import logging
    import signal

    from bot.app import App, platforms
    from bot.cli._model import with_model
    from bot.telemetry import logs

    config = await with_model(config, interactive=False)
    channels = platforms(config)
    app = App(config, channels)
    logs.set_up(config.telemetry, app.bench.masker.mask)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    logging.getLogger("bot").info("Serving %s", " and ".join(channel.route for channel in channels))
    await app.serve(stop)
