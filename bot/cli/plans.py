"""`planbot plans`: the saved plans, from a shell."""

import json
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from bot.config.schema import Config
from bot.i18n.texts import ENGLISH
from bot.plans.folder import PlanFolder, read_plan_file
from bot.plans.format.characters import visible
from bot.plans.format.parse import parse
from bot.plans.format.plan import Plan, State
from bot.plans.listing import Listed, PlanRecord, listed, listing
from bot.store import quick_read

_UNSAID: dict[str, object] = {
    **dict.fromkeys(("host", "command", "undo", "eol", "owner", "via", "waves", "pause", "unless", "save"), ""),
    **dict.fromkeys(("timeout", "mode", "wait")),
    **dict.fromkeys(("strict", "undo_strict"), True),
    "reload": False,
}


def list_plans(config: Config, as_json: bool) -> None:
    rows = [_summary(plan) for plan in listing(_folder(config), _records(config))]
    if as_json:
        _print(rows)
    elif not rows:
        click.echo(f"No plans in {config.workspace / 'plans'}. Ask for one with /plan in a chat.")
    else:
        width = max(len(row["slug"]) for row in rows)
        line = "{slug:{width}}  {state:11}  r{revision:<3} {note}"
        click.echo("\n".join(line.format(**row, width=width, note=row["problem"] or row["title"]) for row in rows))


def show(config: Config, slug: str, as_json: bool) -> None:
    folder = _folder(config)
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


def check(current_config: Callable[[], Config], file: Path, strict: bool) -> None:
    from bot.hosts.inventory.inventory import Inventory
    from bot.plans.findings import lint
    from bot.plans.format.alert_rules import rule_of
    from bot.plans.hosts import as_configured
    from bot.plans.unrolling import check_names

    check_names(plan := parse(read_plan_file(file)))
    for line in plan.alerts:
        rule_of(line)
    _print(_parsed(plan))
    hosts = secrets = None  # names are checked only against a config that has some, so that CI needs none
    with suppress(*([] if strict else [click.ClickException])):
        config = current_config()
        plan, secrets = as_configured(plan, Inventory(config)), config.secrets or None
        hosts = {*config.hosts, *config.groups} or None
    findings = lint(plan, hosts, secrets)
    for finding in findings:
        click.echo(ENGLISH.tell_plain(finding.phrase), err=True)
    if strict and findings:
        raise SystemExit(1)


def _folder(config: Config) -> PlanFolder:
    if config.database:
        from bot.conversation.sharing import refresh_folders

        refresh_folders(config)
    return PlanFolder(config.workspace)


def _records(config: Config) -> list[PlanRecord]:
    columns = [each.name for each in fields(PlanRecord)]
    if not config.database and (rows := quick_read.rows(config.state_dir, "plans", columns)) is not None:
        return [replace(PlanRecord(**row), state=State(row["state"])) for row in rows]

    from bot.plans import ledger
    from bot.store.database import Database

    with closing(Database(config.state_dir, config.database)) as database:
        return database.blocking(ledger.find, limit=None)


def _summary(plan: Listed) -> dict[str, Any]:
    updated_at = datetime.fromtimestamp(plan.updated_at, UTC).isoformat(timespec="seconds")
    return vars(plan) | {"updated_at": updated_at, "problem": plan.problem and ENGLISH.tell_plain(plan.problem)}


def _parsed(plan: Plan) -> dict[str, Any]:
    """In the shape that `create_plan` takes."""
    parts = asdict(plan)
    for item in (*parts["steps"], *parts["checks"], *parts["dependencies"]):
        action = item.pop("action", None)
        item.update({"reboot": True} if action == {} else action or {})
        if "source" in item:
            item["from"] = ":".join(filter(None, [item.pop("source_host"), item.pop("source")]))
        if item.pop("no_undo", False):
            item["undo"] = "none"
        if item.get("mode") is not None:
            item["mode"] = f"{item['mode']:04o}"
        for name, default in _UNSAID.items():
            if item.get(name, default) == default:
                item.pop(name, None)
    parts["verification"] = parts.pop("checks")
    return {name: part for name, part in parts.items() if part or name not in ("parameters", "alerts")}


def _print(value: object) -> None:
    click.echo(json.dumps(value, ensure_ascii=False, indent=2))
