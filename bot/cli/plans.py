"""`planbot plans`: the saved plans, from a shell."""

from __future__ import annotations

import json
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bot.cli._options import config_option, current_config

if TYPE_CHECKING:
    from bot.config.schema import Config
    from bot.plans.format.plan import Plan
    from bot.plans.listing import Listed
    from bot.plans.record import PlanRecord

_UNSAID: dict[str, object] = {
    **dict.fromkeys(("host", "command", "undo", "eol", "owner"), ""),
    **dict.fromkeys(("timeout", "mode")),
    **dict.fromkeys(("strict", "undo_strict"), True),
    "reload": False,
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group()
@config_option
def command() -> None:
    """List, show, check and run plan files."""


@command.command()
@click.argument("file")
@click.option("--yes", is_flag=True, help="Approve without asking, for scripts. Any further question cancels the run.")
@config_option
def run(file: str, yes: bool) -> None:
    """Show a plan's card, ask, and run it. FILE is a plan file or a slug.

    Exits with 0 if every step and check passed, 3 if all that is left is a check without a command, and else 1.
    """
    import asyncio

    from bot.cli._running import run_plan

    raise SystemExit(asyncio.run(run_plan(current_config(), file, yes)))


@command.command("list")
@json_option
@config_option
def list_plans(as_json: bool) -> None:
    """List every plan with its state, newest first."""
    from bot.plans.folder import PlanFolder
    from bot.plans.listing import listing

    config = current_config()
    rows = [_summary(plan) for plan in listing(PlanFolder(config.workspace), _records(config))]
    if as_json:
        _print(rows)
    elif not rows:
        click.echo(f"No plans in {config.workspace / 'plans'}. Ask for one with /plan in a chat.")
    else:
        width = max(len(row["slug"]) for row in rows)
        line = "{slug:{width}}  {state:11}  r{revision:<3} {note}"
        click.echo("\n".join(line.format(**row, width=width, note=row["problem"] or row["title"]) for row in rows))


@command.command()
@click.argument("slug")
@json_option
@config_option
def show(slug: str, as_json: bool) -> None:
    """Print a plan, named by its slug or file."""
    from bot.plans.folder import PlanFolder
    from bot.plans.format.characters import visible
    from bot.plans.format.parse import parse
    from bot.plans.listing import listed

    config = current_config()
    folder = PlanFolder(config.workspace)
    found = folder.resolve(slug)
    if found is None:
        raise click.ClickException(
            f"There is no plan {slug!r} in {config.workspace / 'plans'}. Try `planbot plans list`."
        )
    text = folder.read(found)
    if as_json:
        record = next((record for record in _records(config) if record.slug == found), None)
        _print(_summary(listed(folder, found, record)) | _parsed(parse(text)))
    else:
        click.echo(visible(text).rstrip("\n"))


@command.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
@click.option("--strict", is_flag=True, help="Exit with 1 if there is a finding.")
@config_option
def check(file: Path, strict: bool) -> None:
    """Parse any plan file and print it as JSON, or name the faulty line. Findings go to standard error."""
    from bot.hosts.inventory.inventory import Inventory
    from bot.i18n.texts import ENGLISH
    from bot.plans.findings import lint
    from bot.plans.folder import read_plan_file
    from bot.plans.format.parse import parse
    from bot.plans.hosts import as_configured

    plan = parse(read_plan_file(file))
    _print(_parsed(plan))
    hosts = secrets = None  # names are checked only against a config that has some, so that CI needs none
    with suppress(*([] if strict else [click.ClickException])):
        config = current_config()
        plan, hosts, secrets = as_configured(plan, Inventory(config)), config.hosts or None, config.secrets or None
    findings = lint(plan, hosts, secrets)
    for finding in findings:
        click.echo(ENGLISH.tell_plain(finding.phrase), err=True)
    if strict and findings:
        raise SystemExit(1)


def _records(config: Config) -> list[PlanRecord]:
    from dataclasses import fields, replace

    from bot.plans.format.plan import State
    from bot.plans.record import PlanRecord
    from bot.store import quick_read

    rows = (
        None
        if config.database
        else quick_read.rows(config.state_dir, "plans", [each.name for each in fields(PlanRecord)])
    )
    if rows is not None:
        return [replace(PlanRecord(**row), state=State(row["state"])) for row in rows]

    from bot.plans import ledger
    from bot.store.database import Database

    with closing(Database(config.state_dir, config.database)) as database:
        return database.blocking(ledger.find, limit=None)


def _summary(plan: Listed) -> dict[str, Any]:
    from datetime import UTC, datetime

    from bot.i18n.texts import ENGLISH

    updated_at = datetime.fromtimestamp(plan.updated_at, UTC).isoformat(timespec="seconds")
    return vars(plan) | {"updated_at": updated_at, "problem": plan.problem and ENGLISH.tell_plain(plan.problem)}


def _parsed(plan: Plan) -> dict[str, Any]:
    """In the shape that `create_plan` takes."""
    from dataclasses import asdict

    parts = asdict(plan)
    for item in (*parts["steps"], *parts["checks"], *parts["dependencies"]):
        item.update(item.pop("action", None) or {})
        if item.pop("no_undo", False):
            item["undo"] = "none"
        if item.get("mode") is not None:
            item["mode"] = f"{item['mode']:04o}"
        for name, default in _UNSAID.items():
            if item.get(name, default) == default:
                item.pop(name, None)
    parts["verification"] = parts.pop("checks")
    return parts


def _print(value: object) -> None:
    click.echo(json.dumps(value, ensure_ascii=False, indent=2))
