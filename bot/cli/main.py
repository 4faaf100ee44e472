"""The `planbot` command line. A command imports its work only once it is called, so that help is quick."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.domain.problem import Problem

if TYPE_CHECKING:
    from bot.config.schema import Config


def _remember(ctx: click.Context, _parameter: click.Parameter, value: Path | None) -> None:
    if value:
        ctx.meta["config_file"] = value


def named_config_file() -> Path | None:
    return click.get_current_context().meta.get("config_file")


def current_config() -> Config:
    from bot.config.load import ConfigError, load_config

    try:
        return load_config(named_config_file())
    except ConfigError as error:
        raise click.ClickException(str(error)) from None


def _moment(_context: click.Context, option: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    try:
        moment = datetime.fromisoformat(value)
        if option.name == "until" and len(value) <= len("2026-03-01"):  # a day, with no time
            moment += timedelta(days=1)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter("write it as 2026-03-01 or 2026-03-01T14:30+01:00") from None


def _values(_context: click.Context, _option: click.Parameter, settings: tuple[str, ...]) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, sign, value in (setting.partition("=") for setting in settings):
        if not sign or name.strip().casefold() in values:
            raise click.BadParameter(f"give {name!r} once, as NAME=VALUE")
        values[name.strip().casefold()] = value
    return values


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except Problem as problem:
            from bot.i18n.texts import ENGLISH

            raise click.ClickException(ENGLISH.tell_plain(problem)) from None


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="planbot")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Plans read-only, waits for your approval, and runs exactly what you approved.

    With no command, opens the terminal chat.
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(chat)


@main.command()
@click.option("--json", "as_json", is_flag=True, help="Read and write JSON lines.")
def chat(as_json: bool) -> None:
    """Chat in this terminal. Needs no config.

    With piped input, takes one message a line, each after the last turn has ended.
    """
    import asyncio

    from bot.cli.chat import chat

    raise SystemExit(asyncio.run(chat(current_config(), as_json)))


@main.command()
@click.option("--telegram-api-url", metavar="URL", help="For a self-hosted Bot API server.")
@click.option("--slack-api-url", metavar="URL", help="For another Slack API address, such as GovSlack's.")
def init(telegram_api_url: str | None, slack_api_url: str | None) -> None:
    """Set up a model, chat platforms and servers, testing each. With a config, add or change one part."""
    from bot.cli.init import Wizard
    from bot.config.load import default_file, found_file

    file = named_config_file() or found_file() or default_file()
    Wizard(file.absolute(), {"telegram": telegram_api_url, "slack": slack_api_url}).run()


@main.command()
def doctor() -> None:
    """Check the config, models, platforms and hosts. Exits with 1 on any fault."""
    import asyncio

    from bot.cli.doctor import examine

    raise SystemExit(0 if asyncio.run(examine(named_config_file())) else 1)


@main.command()
def run() -> None:
    """Serve the configured chat platforms."""
    import gc
    import importlib
    import threading

    gc.disable()  # start-up makes almost no garbage, and collecting would take a tenth of its time
    # Half of this import is reading certificates, which can go on beside the others.
    threading.Thread(target=importlib.import_module, args=["aiohttp"]).start()
    config = current_config()
    from bot.cli.run import run

    run(config)


@main.command()
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
@click.argument("line", metavar="[COMMAND]", required=False)
def explain(as_json: bool, line: str | None) -> None:
    """Show how the guard treats a command, without running it.

    Quote COMMAND as one argument. Without it, reads JSON lines {"cmd": ...} and prints a JSON line for each.
    """
    from bot.cli.explain import explain

    explain(current_config(), line, as_json)


@main.command("eval")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line for each task.")
@click.option("--task", "names", multiple=True, metavar="NAME...", help="Only these tasks.")
@click.option(
    "--part",
    type=click.Choice(["tuning", "held-out", "hard", "hard-tuning", "hard-held-out"], case_sensitive=False),
    help="Only this part. Without it or --task: tuning and held-out.",
)
@click.option("--fresh", is_flag=True, help="Take again the tasks that this model has marks for.")
@click.option("--transcripts", type=click.Path(file_okay=False, path_type=Path), help="Write each task's here.")
@click.option("--minutes", type=click.IntRange(1), default=30, show_default=True, help="Time limit for each task.")
@click.argument("more_names", nargs=-1, metavar="")
def evaluate(
    as_json: bool,
    names: tuple[str, ...],
    part: str | None,
    fresh: bool,
    transcripts: Path | None,
    minutes: int,
    more_names: tuple[str, ...],
) -> None:
    """Examine the configured model on scratch hosts with real faults.

    Its plans are approved unread, and can reach nothing but their scratch hosts. Needs Linux and Bubblewrap.
    After an interruption, run it again to go on.
    """
    import asyncio

    from bot.cli.eval import evaluate
    from bot.exam.exam import Options
    from bot.exam.loading import tasks

    chosen = tasks((*names, *more_names), part)
    asyncio.run(evaluate(current_config(), chosen, Options(minutes * 60, fresh, transcripts), as_json))


@main.command()
@click.option("--plan", default="", metavar="SLUG", help="Only this plan.")
@click.option("--host", default="", metavar="HOST", help="Only what was allowed and changed on this host.")
@click.option("--since", callback=_moment, metavar="DATE", help="From this day or time (UTC unless it has an offset).")
@click.option("--until", callback=_moment, metavar="DATE", help="Up to this time, or to the end of this day.")
def audit(plan: str, host: str, since: float | None, until: float | None) -> None:
    """Print the log of approvals, runs and changes as JSON lines, oldest first."""
    from bot.cli.state import print_audit

    print_audit(current_config(), plan, host, since, until)


@main.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def backup(file: Path, force: bool) -> None:
    """Save the database, plans, runbooks, snapshots and host keys. The bot may keep running."""
    from bot.cli.state import back_up

    back_up(current_config(), file, force)


@main.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace the data of a bot that has some, or is running.")
def restore(file: Path, force: bool) -> None:
    """Load a backup, into SQLite or Postgres."""
    from bot.cli.state import restore

    restore(current_config(), file, force)


@main.group()
def plans() -> None:
    """List, show, check and run plan files."""


@plans.command("run")
@click.argument("file")
@click.option("--yes", is_flag=True, help="Approve without asking, for scripts. Any further question cancels the run.")
@click.option("--set", "values", multiple=True, callback=_values, metavar="NAME=VALUE", help="A parameter's value.")
def run_plan(file: str, yes: bool, values: dict[str, str]) -> None:
    """Show a plan's card, ask, and run it. FILE is a plan file, a runbook's name or a slug.

    Exits with 0 if every step and check passed, 3 if all that is left is a check without a command, and else 1.
    """
    import asyncio

    from bot.cli.run_plan import run_plan

    raise SystemExit(asyncio.run(run_plan(current_config(), file, yes, values)))


@plans.command()
@click.argument("slug")
def record(slug: str) -> None:
    """Print every step of a plan's latest run, host by host."""
    from bot.cli.state import print_record

    print_record(current_config(), slug)


@plans.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_plans(as_json: bool) -> None:
    """List every plan with its state, newest first."""
    from bot.cli.plans import list_plans

    list_plans(current_config(), as_json)


@plans.command()
@click.argument("slug")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def show(slug: str, as_json: bool) -> None:
    """Print a plan, named by its slug or file."""
    from bot.cli.plans import show

    show(current_config(), slug, as_json)


@plans.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
@click.option("--strict", is_flag=True, help="Exit with 1 if there is a finding.")
def check(file: Path, strict: bool) -> None:
    """Parse any plan file and print it as JSON, or name the faulty line. Findings go to standard error."""
    from bot.cli.plans import check

    check(current_config, file, strict)


_config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    expose_value=False,
    callback=_remember,
    help="Settings file. Default: ./config.yaml, then the user's config folder.",
)
for _command in (main, *main.commands.values(), *plans.commands.values()):  # before or after the command's name
    _config_option(_command)
