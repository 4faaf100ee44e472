"""The `planbot` entry point. A command's file is imported only when it is named, so commands import lazily too."""

import importlib
import pkgutil
from pathlib import Path

import click

from bot.cli._options import config_option
from bot.domain.problem import Problem


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
        return sorted(name for name in names if name != "main" and not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"bot.cli.{cmd_name}").command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Problem as problem:
            from bot.i18n.texts import ENGLISH

            raise click.ClickException(ENGLISH.tell_plain(problem)) from None


@click.group(cls=Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="planbot")
@config_option
@click.pass_context
def main(ctx: click.Context) -> None:
    """Plans read-only, waits for your approval, and runs exactly what you approved.

    With no command, opens the terminal chat.
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(importlib.import_module("bot.cli.chat").command)
