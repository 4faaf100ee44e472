"""`planbot run`: serve the configured platforms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from bot.cli._options import config_option, current_config
from bot.domain.problem import Problem

if TYPE_CHECKING:
    from bot.config.schema import Config


@click.command()
@config_option
def command() -> None:
    """Serve Telegram and Slack."""
    import asyncio
    import gc

    gc.disable()  # start-up makes almost no garbage, and collecting would take a tenth of its time
    config = current_config()
    if not (config.telegram or config.slack):
        raise click.ClickException("No platform is configured. Run `planbot init`, or `planbot chat` for the terminal.")
    try:
        asyncio.run(_serve(config))
    except (Problem, click.ClickException):
        raise
    except Exception as error:
        raise click.ClickException(_last_words(error, config)) from None


async def _serve(config: Config) -> None:
    import asyncio
    import gc
    import signal

    from bot.app import App, platforms
    from bot.cli._model import with_model
    from bot.telemetry import logs

    def collect_again() -> None:
        gc.freeze()
        gc.set_threshold(20_000, 10, 10)
        gc.enable()

    config = await with_model(config, interactive=False)
    app = App(config, platforms(config))
    logs.set_up(config.telemetry, app.services.masker.mask)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await app.serve(stop, when_ready=collect_again)


def _last_words(error: Exception, config: Config) -> str:
    import secrets
    import traceback

    from bot.policy.secrets import Masker

    mask = Masker(config.secret_values(), secrets.token_bytes(32)).mask
    if config.telemetry.log_level == "debug":
        return mask("".join(traceback.format_exception(error)))
    cause = mask(f"{type(error).__name__}: {error}").splitlines()[0]
    return f"planbot can't go on ({cause}); set `telemetry.log_level: debug` to see where."
