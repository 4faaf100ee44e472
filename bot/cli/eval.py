"""`planbot eval`: how well the configured model plans."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.cli._options import config_option, current_config

if TYPE_CHECKING:
    from bot.config.schema import Config
    from bot.exam.exam import Options
    from bot.exam.results import Result
    from bot.exam.task import Task


@click.command()
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line for each task.")
@click.option("--task", "names", multiple=True, metavar="NAME...", help="Only these tasks.")
@click.option("--part", type=click.Choice(["tuning", "held-out"], case_sensitive=False), help="Only this part.")
@click.option("--fresh", is_flag=True, help="Take again the tasks that this model has marks for.")
@click.option("--transcripts", type=click.Path(file_okay=False, path_type=Path), help="Write each task's here.")
@click.option("--minutes", type=click.IntRange(1), default=30, show_default=True, help="Time limit for each task.")
@click.argument("more_names", nargs=-1, metavar="")
def command(
    as_json: bool,
    names: tuple[str, ...],
    part: str | None,
    fresh: bool,
    transcripts: Path | None,
    minutes: int,
    more_names: tuple[str, ...],
) -> None:
    """Examine the configured model on scratch hosts with real faults.

    Its plans are approved unread, and can reach nothing but their scratch host. Needs Linux and Bubblewrap.
    After an interruption, run it again to go on.
    """
    import asyncio

    from bot.exam.exam import Options
    from bot.exam.task import tasks

    chosen = tasks((*names, *more_names), part)
    asyncio.run(_examine(current_config(), chosen, Options(minutes * 60, fresh, transcripts), as_json))


async def _examine(config: Config, chosen: list[Task], options: Options, as_json: bool) -> None:
    import asyncio
    import contextlib
    import signal
    import sys
    from functools import partial

    from bot.cli._model import with_model
    from bot.exam import report
    from bot.exam.exam import examine, require_confinement

    with contextlib.suppress(RuntimeError):  # only the main thread gets signals
        # Like Ctrl-C, so that the throwaway folders are removed. A background job starts with that ignored.
        if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, signal.raise_signal, signal.SIGINT)
    await require_confinement()
    config = await with_model(config, interactive=sys.stdin.isatty())
    results: list[Result] = []
    async with contextlib.aclosing(examine(config, chosen, options, partial(click.echo, err=True))) as marked:
        async for result in marked:
            if not (results or as_json):
                click.echo(report.heading())
            results.append(result)
            click.echo(result.model_dump_json() if as_json else report.row(result))
    click.echo("\n".join(["", *report.summary(results)]), err=as_json)
