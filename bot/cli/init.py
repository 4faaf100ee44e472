"""The questions of `planbot init`. Each part is tried before it is kept."""

import asyncio
import logging
import os
import re
import secrets
import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import yaml

from bot.app import platforms
from bot.channels.terminal.text import harmless
from bot.cli.checks import Fault, check_model, check_slack, check_telegram, explained, read_only_level
from bot.cli.pairing import pair
from bot.config.load import ConfigError, found_file, load_config, parse_config
from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.hosts.host import UnknownHostKey
from bot.hosts.inventory.inventory import Inventory
from bot.i18n.texts import ENGLISH
from bot.models.discover import discover
from bot.models.roster import PROVIDERS
from bot.skills.catalog import bundled
from bot.store.backup import replacing

Settings = dict[str, Any]

HEADER = "# Written by `planbot init`. Every setting is explained in config.example.yaml.\n"


class Wizard:
    def __init__(self, file: Path, api_urls: dict[str, str | None]) -> None:
        self._file, self._api_urls = file, api_urls
        self._settings: Settings = {}

    def run(self) -> None:
        logging.disable()  # every failure is reported as it happens
        self._begin()
        self._part("Workspace", self._workspace)
        self._part("Model", self._model)
        for name, ask in (("Telegram", self._telegram), ("Slack", self._slack)):
            if click.confirm(f"\nConnect {name}?", name == "Telegram"):
                self._part(name, ask)
        while click.confirm(f"\nAdd {'another' if 'hosts' in self._settings else 'a'} server over SSH?"):
            self._part("Server", self._host)
        self._finish()

    def _begin(self) -> None:
        try:
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._file.resolve().parent).close()  # before a page of questions is answered
        except OSError as error:
            raise click.ClickException(f"Can't write {self._file}: {error.strerror}. Try --config FILE.") from None
        click.echo(f"This writes {self._file}. Ctrl-C leaves without writing it.")
        if self._file.exists():
            click.confirm("That file exists. Start afresh, and keep the old one as a backup?", abort=True)
            with suppress(ConfigError):  # plans, approvals and history must not be left behind
                old = load_config(self._file)
                self._settings = {"workspace": str(old.workspace), "state_dir": str(old.state_dir)}
                self._settings |= {"database": old.database} if old.database else {}

    def _part(self, title: str, ask: Callable[[], Settings]) -> None:
        click.secho(f"\n{title}", bold=True)
        while True:
            try:
                self._settings |= ask()
                return
            except ConfigError as error:
                reason = re.sub(rf"^{re.escape(str(self._file))}(, line \d+)?: ", "", str(error))
            except (Fault, Problem) as error:
                reason = explained(error)
            click.echo(harmless(reason))
            if not click.confirm("Try again?", True):
                click.echo("Skipped. You can add it to the config later.")
                return

    def _config(self, more: Settings) -> Config:
        return parse_config(_as_yaml(self._settings | more), self._file)

    def _workspace(self) -> Settings:
        default = self._settings.get("workspace", str(Path("workspace").absolute()))
        settings = {"workspace": _whole_path(_ask("Folder for plans and local work", default))}
        try:
            (self._config(settings).workspace / "plans").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Fault(f"Can't create {error.filename}: {error.strerror}.") from None
        return settings

    def _model(self) -> Settings:
        found = asyncio.run(discover())
        choices = click.Choice([*PROVIDERS, "none"], case_sensitive=False)
        click.echo("`local` downloads a small trial model; with `none`, only hand-written plans run.")
        provider = click.prompt("Provider", found.provider if found else "anthropic", type=choices)
        if provider == "none":
            return {}
        known = found if found and found.provider == provider else None
        model = {"provider": provider, "base_url": known and known.base_url}
        if provider == "ollama":
            model["base_url"] = _ask("Address", model["base_url"] or "http://127.0.0.1:11434")
            model["name"] = _ask("Model name", known.name if known else None)
        elif provider == "openai-compatible":
            model["base_url"] = _ask("Base URL, such as http://127.0.0.1:8080/v1")
            model["name"] = _ask("Model name")
            model["api_key"] = _secret("API key, or Enter for none", "")
        elif provider != "local":
            variable = f"{provider.upper()}_API_KEY"
            model["api_key"] = (
                _secret(f"API key, or Enter to read {variable}", f"${{{variable}}}") if known else _secret("API key")
            )
            model["name"] = _ask("Model name, or Enter for the default", "")
        config = self._config(settings := {"model": _given(model)})
        if config.model and provider == "local":
            from bot.models.embedded.weights import prepare

            prepare(config.model)
        click.echo(harmless(f"{asyncio.run(check_model(config))}."))
        return settings

    def _telegram(self) -> Settings:
        click.echo("Send /newbot to https://t.me/BotFather, and copy the token that it gives you.")
        part = _given({"token": _secret("Token"), "api_url": self._api_urls["telegram"]})
        config = self._config({"telegram": part})
        assert config.telegram
        name = asyncio.run(check_telegram(config.telegram))
        how = f"send {{code}} to {name}, or open https://t.me/{name[1:]}?start={{code}}"
        return self._paired("telegram", part, how)

    def _slack(self) -> Settings:
        manifest = bundled("examples/slack-manifest.yaml")
        click.echo(f"At https://api.slack.com/apps, create an app from {manifest} and install it.")
        part = {
            "bot_token": _secret("Bot token (xoxb-…, under OAuth & Permissions)"),
            "app_token": _secret("App token (xapp-…, under Basic Information, with the scope connections:write)"),
        } | _given({"api_url": self._api_urls["slack"]})
        config = self._config({"slack": part})
        assert config.slack
        name = asyncio.run(check_slack(config.slack))
        return self._paired("slack", part, f"send {{code}} to {name} in a direct message")

    def _paired(self, platform: str, part: Settings, how: str) -> Settings:
        def show(code: str) -> None:
            click.echo(harmless(f"To become the owner, {how.replace('{code}', code)}\nWaiting for it…"))

        channel = next(each for each in platforms(self._config({platform: part})) if each.route == platform)
        owner = asyncio.run(pair(channel, show))
        click.echo(harmless(f"The owner is {owner.name or owner.id} (id {owner.id})."))
        return {platform: part | {"allow": [owner.id]}}

    def _host(self) -> Settings:
        name = _ask("A short name, such as web1")
        if name in (hosts := self._settings.get("hosts", {})):
            raise Fault(f"There is a server named {name} already.")
        click.echo("Enter leaves a value to ~/.ssh/config and the SSH agent.")
        host = _given({key: _ask(key.title(), "") for key in ("address", "port", "user")})
        if key_file := _ask("Private key file", ""):
            host |= _given({"key_file": _whole_path(key_file), "passphrase": _secret("Its passphrase, if any", "")})
        config = self._config(settings := {"hosts": hosts | {name: host}})
        while True:  # a jump host has a key of its own
            try:
                level = asyncio.run(read_only_level(config, name))
            except UnknownHostKey as unknown:
                _accept(config, unknown)
            else:
                click.echo(f"Logged in to {name}. Read-only level: {ENGLISH.tell_plain(level.phrase)}.")
                return settings

    def _finish(self) -> None:
        settings = self._settings
        if "telegram" in settings and "slack" in settings:  # so that the owner can approve in either
            settings["people"] = {"owner": {name: settings[name]["allow"][0] for name in ("telegram", "slack")}}
        try:
            backup = _write(self._file.resolve(), HEADER + _as_yaml(settings), self._config({}).state_dir)
        except OSError as error:
            raise click.ClickException(f"Can't write {error.filename or self._file}: {error.strerror}.") from None
        except ConfigError as error:
            raise click.ClickException(str(error)) from None
        click.echo(f"\nWrote {self._file}, readable only by you." + (f" The old one is {backup}." if backup else ""))
        found = found_file()
        option = "" if found and found.samefile(self._file) else f" --config {shlex.quote(str(self._file))}"
        if "telegram" in settings or "slack" in settings:
            click.echo(f"Start the bot:  planbot run{option}\nThen send it /plan and a task.")
        else:
            click.echo(f"Start a chat:  planbot chat{option}")


def _write(file: Path, text: str, state_dir: Path) -> Path | None:
    """Returns where the old config went. That is in `state_dir`, since no tool can read its secrets there."""
    backup = None
    if file.exists():
        state_dir.mkdir(0o700, parents=True, exist_ok=True)
        backup, old = state_dir / time.strftime(f"config-%Y%m%d-%H%M%S-{secrets.token_hex(4)}.yaml"), file.read_bytes()
        with replacing(backup) as stream:
            stream.write(old)
    with replacing(file) as stream:
        stream.write(text.encode())
    return backup


def _accept(config: Config, unknown: UnknownHostKey) -> None:
    async def trust() -> None:
        inventory = Inventory(config)
        try:
            await inventory.trust(unknown.host, unknown.fingerprint)
        finally:
            await inventory.close()

    click.echo(harmless(f"The key of {unknown.phrase.values['address']} is new: {unknown.fingerprint}"))
    click.echo("On the server, `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub` shows the real one.")
    if not click.confirm("Accept it?"):
        raise Fault("The key was not accepted.")
    asyncio.run(trust())


def _ask(question: str, default: str | None = None) -> str:
    return str(click.prompt(question, default, show_default=bool(default))).strip()


def _secret(question: str, default: str | None = None) -> str:
    # Hidden input comes from the terminal itself, even when the answers are piped.
    hidden = sys.stdin.isatty()
    return str(click.prompt(question + " (hidden)" * hidden, default, hide_input=hidden, show_default=False)).strip()


def _whole_path(typed: str) -> str:
    return os.path.abspath(os.path.expanduser(typed))  # noqa: PTH100, PTH111


def _given(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if value}


def _as_yaml(settings: Settings) -> str:
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=1000)
