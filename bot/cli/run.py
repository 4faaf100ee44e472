"""`planbot run`: serve the configured platforms."""

import asyncio
import gc
import secrets
import signal
import sys
import traceback

import click

from bot.app import App, platforms
from bot.cli.model import with_model
from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.policy.secrets import Masker
from bot.telemetry import logs


def run(config: Config) -> None:
    if not config.platforms:
        raise click.ClickException("No platform is configured. Run `planbot init`, or `planbot chat` for the terminal.")
    # A message gives up the interpreter hundreds of times, and each time waits this long for a busy thread.
    sys.setswitchinterval(0.0002)
    try:
        asyncio.run(_serve(config))
    except (Problem, click.ClickException):
        raise
    except Exception as error:
        raise click.ClickException(_last_words(error, config)) from None


async def _serve(config: Config) -> None:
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
    mask = Masker(config.secret_values(), secrets.token_bytes(32)).mask
    if config.telemetry.log_level == "debug":
        return mask("".join(traceback.format_exception(error)))
    cause = mask(f"{type(error).__name__}: {error}").splitlines()[0]
    return f"planbot can't go on ({cause}); set `telemetry.log_level: debug` to see where."
