"""What every command shares: `--config`, before or after the command's name."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from bot.config.schema import Config


def _remember(ctx: click.Context, _parameter: click.Parameter, value: Path | None) -> None:
    if value:
        ctx.meta["config_file"] = value


config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    expose_value=False,
    callback=_remember,
    help="Settings file. Default: ./config.yaml, then the user's config folder.",
)


def named_config_file() -> Path | None:
    return click.get_current_context().meta.get("config_file")


def current_config() -> Config:
    from bot.config.load import ConfigError, load_config

    try:
        return load_config(named_config_file())
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
