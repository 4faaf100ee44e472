"""`planbot eval`: how well the configured model plans."""

import asyncio
import contextlib
import signal
import sys
from functools import partial

import click

from bot.cli.model import with_model
from bot.config.schema import Config
from bot.exam.exam import Options, examine, require_confinement
from bot.exam.results import Result, heading, row, summary
from bot.exam.task import AnyTask, HardTask


async def evaluate(config: Config, chosen: list[AnyTask], options: Options, as_json: bool) -> None:
    with contextlib.suppress(RuntimeError):  # only the main thread gets signals
        # Like Ctrl-C, so that the throwaway folders are removed. A background job starts with that ignored.
        if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, signal.raise_signal, signal.SIGINT)
    await require_confinement()
    config = await with_model(config, interactive=sys.stdin.isatty())
    results: list[Result] = []
    graded = any(isinstance(task, HardTask) for task in chosen)
    async with contextlib.aclosing(examine(config, chosen, options, partial(click.echo, err=True))) as marked:
        async for result in marked:
            if not (results or as_json):
                click.echo(heading(graded))
            results.append(result)
            click.echo(result.model_dump_json() if as_json else row(result, graded))
    click.echo("\n".join(["", *summary(results)]), err=as_json)
