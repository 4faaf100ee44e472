"""`planbot audit`: who approved and ran what."""

import json
from datetime import UTC, date, datetime, timedelta

import click

from bot.cli._options import config_option, current_config


def _moment(_context: click.Context, option: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    try:
        moment = datetime.fromisoformat(value)
        if option.name == "until" and _is_day(value):
            moment += timedelta(days=1)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise click.BadParameter("write it as 2026-03-01 or 2026-03-01T14:30+01:00") from None


def _is_day(value: str) -> bool:
    try:
        return bool(date.fromisoformat(value))
    except ValueError:
        return False


@click.command()
@click.option("--plan", default="", metavar="SLUG", help="Only this plan.")
@click.option("--host", default="", metavar="HOST", help="Only what was allowed and changed on this host.")
@click.option("--since", callback=_moment, metavar="DATE", help="From this day or time (UTC unless it has an offset).")
@click.option("--until", callback=_moment, metavar="DATE", help="Up to this time, or to the end of this day.")
@config_option
def command(plan: str, host: str, since: float | None, until: float | None) -> None:
    """Print the log of approvals, runs and changes as JSON lines, oldest first."""
    from contextlib import closing

    from bot.plans.folder import PlanFolder
    from bot.store import audit
    from bot.store.database import Database

    config = current_config()
    slug, after = plan and (PlanFolder(config.workspace).resolve(plan) or plan), 0
    with closing(Database(config.state_dir, config.database)) as database:
        while page := database.blocking(audit.entries, plan=slug, host=host, since=since, until=until, after=after):
            click.echo("\n".join(json.dumps(entry) for entry in page))
            after = page[-1]["id"]
