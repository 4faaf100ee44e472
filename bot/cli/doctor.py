"""What `planbot doctor` looks at. The parts are tried side by side, and reported in order."""

import asyncio
import logging
import os
import shlex
import shutil
import tempfile
from collections.abc import Awaitable, Iterator
from contextlib import closing
from pathlib import Path

import click

from bot.app import services_for
from bot.approvals.rights import People
from bot.channels.plugin import Plugin, configured
from bot.channels.terminal.text import harmless
from bot.cli.checks import Fault, check_model, explained, read_only_level
from bot.config.load import ConfigError, load_config
from bot.config.models import ModelConfig
from bot.config.schema import Config
from bot.conversation import sharing
from bot.conversation.filling import read as read_runbook
from bot.domain.host_names import host_ranges
from bot.domain.problem import Problem
from bot.hosts.host import LOCAL, UnknownHostKey
from bot.hosts.inventory.inventory import Inventory
from bot.hosts.sandbox.probe import Level
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.hosts.sandbox.visits import States, folded, visit_each
from bot.i18n.texts import ENGLISH
from bot.models.roster import DEFAULT
from bot.plans.folder import PlanFolder
from bot.policy.commands.rules import rules_for
from bot.store.database import Database
from bot.tools import toolbox

LEAST_FREE_MEGABYTES = 100

_COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}


class Note(str):
    """It works, but could be better."""


async def examine(file: Path | None) -> bool:
    logging.disable()  # every failure is reported below
    try:
        config = load_config(file)
    except ConfigError as error:
        _print("FAIL", "config", str(error))
        return False
    faults = 0
    # These come first and alone, since the rest need their folders.
    for part, check in (("config", _file), ("workspace", _workspace), ("database", _database)):
        faults += await _report(config, part, asyncio.to_thread(check, config))
    visits = asyncio.ensure_future(_visit(config))
    for part, task in [(part, asyncio.ensure_future(check)) for part, check in _parts(config)]:
        faults += await _report(config, part, task)
    faults += await _report_hosts(config, visits)
    click.echo(f"\n{faults} to fix." if faults else "\nNothing to fix.")
    return not faults


def _parts(config: Config) -> Iterator[tuple[str, Awaitable[str]]]:
    models = ({DEFAULT: config.model} if config.model else {}) | config.models
    for name, entry in models.items():
        yield "model" if name == DEFAULT else f"model {name}", _model(config, name, entry)
    if not models:
        yield "model", _discovered_model(config)
    for name, platform in configured(config).items():
        yield name, _platform(platform)
        yield f"{name}.allow", _admission(name, platform)
    if guarded := [name for name, host in config.hosts.items() if host.two_person]:
        yield f"two_person on {host_ranges(guarded, 400)}", _second_person(config)
    if config.alerts.sources:
        yield "alerts", _alerts(config)
    yield "skills", _skills(config)
    if config.inventory:
        yield "inventory", _inventory(config)
    yield "local sandbox", _local(config)


async def _report_hosts(config: Config, visits: asyncio.Future[States]) -> int:
    await asyncio.wait([visits])
    if visits.exception():
        return await _report(config, "hosts", visits)
    states, faults = visits.result(), 0
    for names in folded(states):
        faults += await _report(config, f"host {host_ranges(names, 400)}", _host(states[names[0]]))
    return faults


async def _report(config: Config, part: str, check: Awaitable[object]) -> bool:
    """Returns whether it is at fault."""
    try:
        found = await check
        verdict, text = "note" if isinstance(found, Note) else "ok", str(found)
    except (Fault, Problem) as error:
        verdict, text = "FAIL", explained(error)
    except Exception as error:  # one part's surprise must not hide the rest
        verdict, text = "FAIL", f"The check itself failed: {type(error).__name__}: {error}"
    for secret in config.secret_values():
        text = text.replace(secret, "<secret>") if len(secret) > 5 else text
    _print(verdict, part, text)
    return verdict == "FAIL"


def _print(verdict: str, part: str, text: str) -> None:
    label = f"{verdict:4}" if os.environ.get("NO_COLOR") else click.style(f"{verdict:4}", _COLOURS[verdict])
    click.echo(f"{label}  {harmless(f'{part}: {text}')}")


def _file(config: Config) -> str:
    if not (file := config.file):
        return Note("none found, so the defaults apply. `planbot init` writes one.")
    mode, fix = file.stat().st_mode, f"Run: chmod 600 {shlex.quote(str(file))}"
    if mode & 0o002:
        raise Fault(f"Other accounts can change {file}, and so let themselves in. {fix}")
    if mode & 0o004 and config.secret_values() - {os.environ[name].strip() for name in config.variables}:
        raise Fault(f"Other accounts can read the secrets in {file}. {fix}")
    return str(file)


def _workspace(config: Config) -> str:
    try:
        (plans := config.workspace / "plans").mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=plans).close()
    except OSError as error:
        raise Fault(f"Can't write to {plans}: {error.strerror}. Set workspace to a folder that you own.") from None
    return str(config.workspace)


def _database(config: Config) -> str:
    with closing(Database(folder := config.state_dir, config.database)) as database:
        database.check()
        sharing.join(config, database)
    if (free := shutil.disk_usage(folder).free >> 20) < LEAST_FREE_MEGABYTES:
        raise Fault(f"Only {free} MB is free in {folder}. Free some space, or move state_dir.")
    found = "PostgreSQL" if config.database else f"SQLite in {folder}"
    if folder.stat().st_mode & 0o007:
        return Note(f"{found}. Other accounts can enter state_dir. Run: chmod 700 {shlex.quote(str(folder))}")
    return found


async def _model(config: Config, name: str, entry: ModelConfig) -> str:
    if entry.provider != "local":
        return await check_model(config, name)
    from bot.models.embedded.weights import is_ready, require_runtime

    require_runtime()
    if not is_ready(entry):
        raise Fault("The embedded model is not ready. Run `planbot chat` once to download it.")
    return Note(f"{await check_model(config, name)}. It is a trial model; `planbot init` sets a better one.")


async def _discovered_model(config: Config) -> str:
    from bot.models.discover import discover
    from bot.models.embedded.weights import is_ready

    embedded = ModelConfig(provider="local")
    if not (entry := await discover() or (embedded if is_ready(embedded) else None)):
        raise Problem("models.none")
    return await _model(config.model_copy(update={"model": entry}), DEFAULT, entry)


async def _platform(config: Plugin) -> str:
    return f"signed in as {await config.check()}"


async def _admission(name: str, config: Plugin) -> str:
    if not config.allow:
        raise Fault(
            f"It is empty, so nobody gets in. Write to the running bot to learn your id, and add it to {name}.allow."
        )
    if "*" in config.allow:
        return Note("anybody who finds the bot can use it and read your hosts. List ids instead of *.")
    if shut_out := sorted({*(config.owners or ()), *(config.approvers or ())} - {"*", *config.allow}):
        raise Fault(f"It lacks {', '.join(shut_out)}, named in owners or approvers. Add them.")
    return f"{len(config.allow)} admitted"


async def _second_person(config: Config) -> str:
    everyone = (people := People(config)).everyone()
    seconds = sorted(each.id for each in everyone if people.may_approve(each, "", second=True))
    if len(seconds) > 1 or any(each.endswith(":*") for each in seconds):
        return f"the second approval can come from {', '.join(seconds)}"
    fix = "As an owner, send `/addperson ID approver`, or add the person with `planbot init`."
    if seconds and len(everyone) > 1 and all(part.approvers is None for part in config.platforms.values()):
        return Note(f"only {seconds[0]} can be the second person, so nobody in a chat can second their plans. {fix}")
    able = f"only {seconds[0]}" if seconds else "nobody"
    raise Fault(f"A change there needs two people, and {able} can approve it in a chat. {fix}")


async def _alerts(config: Config) -> str:
    people, runbooks = People(config), PlanFolder(config.workspace).runbooks
    if not any(people.may_approve(each, "") for each in people.everyone()):
        raise Fault("Nobody in a chat can approve an alert's plan. Name somebody under owners or approvers.")
    for name in runbooks.slugs():
        read_runbook(runbooks, name)
    found = ", ".join(f"http://{config.alerts.listen}/alerts/{name}" for name in config.alerts.sources)
    if not config.alerts.listen.startswith(("127.", "localhost:", "[::1]:")):
        return Note(
            f"{found}. That is plain HTTP, so the token crosses the network in clear. Put a TLS proxy in front."
        )
    return found


async def _inventory(config: Config) -> str:
    return Note(" ".join(config.inventory_notes)) if config.inventory_notes else str(config.inventory)


async def _visit(config: Config) -> States:
    if not config.hosts:
        return {}
    inventory = Inventory(config)
    return await visit_each(inventory.names, inventory, ReadOnlyShell(inventory, rules_for(config)))


async def _local(config: Config) -> str:
    return await _host(await read_only_level(config, LOCAL))


async def _host(level: Level | Problem) -> str:
    if isinstance(level, UnknownHostKey):
        fix = "If that is the server's, accept it with /hosts in `planbot chat`."
        raise Fault(f"The key of {level.host}, {level.fingerprint}, is not known. {fix}")
    if isinstance(level, Problem):
        raise level
    found = f"read-only level: {ENGLISH.tell_plain(level.phrase)}"
    if level in (Level.PARTIAL, Level.CHECKED):
        return Note(f"{found}. To be enforced, it needs 64-bit Linux with Landlock, and perl or python3.")
    return found


async def _skills(config: Config) -> str:
    services = services_for(config)
    with closing(services.database):
        await toolbox.connect(services)
        await toolbox.every_tool(services)
        skills, problems = services.catalog.skills(), services.problems()
        await services.close()
    if problems:
        raise Fault("\n      ".join(map(explained, problems)))
    return f"{len(skills)} loaded"
