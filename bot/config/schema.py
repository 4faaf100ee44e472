"""Every setting, with its default. `config.example.yaml` explains them."""

import re
from collections.abc import Iterable
from datetime import tzinfo
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from platformdirs import user_data_path
from pydantic import AfterValidator, Field, create_model, model_validator

from bot.config import platforms
from bot.config.alerts import Alerts
from bot.config.fields import (
    FilePath,
    HostName,
    Listen,
    PathOnAnyHost,
    Permission,
    Positive,
    Section,
    Token,
    Url,
    Variables,
    Word,
    Words,
)
from bot.config.models import ModelConfig
from bot.config.names import BadSetting, check_groups
from bot.config.platforms import Platform
from bot.domain.chat import TERMINAL, Address


def _zone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{value!r} is not a time zone such as Europe/Prague") from None
    return value


def _language(value: str) -> str:
    if not re.fullmatch(r"auto|[a-z]{2,3}", value := re.split("[-_]", value.strip().lower())[0]):
        raise ValueError("it must be auto or a language code such as cs")
    return value


class Accounts(Section):
    """One person's. `with_platforms` adds a key for each platform."""

    terminal: str | None = None  # a login name


class HostConfig(Section):
    """Whatever is left out comes from `~/.ssh/config`, looked up by `address` or else by the host's name."""

    address: str | None = None
    port: Annotated[Positive, Field(lt=65536)] | None = None
    user: str | None = None
    key_file: FilePath | None = None
    passphrase: Token = ""
    known_hosts: FilePath | None = None
    ssh_config: FilePath | None = None
    jump: str | None = None
    sudo: bool = True  # use `sudo -n` for files that the account can't read or write
    files_only: bool = False
    two_person: bool = False
    vars: Variables = {}  # for `{{host:NAME}}` in plans


class Permissions(Section):
    terminal: Permission = "ask"
    write: Permission = "always"
    delete: Permission = "ask"
    network: Permission = "always"
    remote: Permission = "ask"


class Limits(Section):
    command_seconds: Positive = 120
    step_seconds: Positive = 1800
    connect_seconds: Positive = 15
    rollback_seconds: Positive = 60
    rounds: Positive = 40
    subagent_rounds: Positive = 25
    subagent_seconds: Positive = 900
    subagents: Positive = 8
    parallel_hosts: Positive = 50
    output_characters: Positive = 12_000
    message_characters: Positive = 100_000
    messages_per_minute: Positive = 300
    file_megabytes: Positive = 20
    snapshot_megabytes: Positive = 50
    task_tokens: Positive = 3_000_000
    daily_tokens: Positive = 30_000_000


class ReadOnly(Section):
    rules: tuple[FilePath, ...] = ()  # more allow-list files or folders
    http_hosts: Words = ("localhost", "127.0.0.1", "::1")  # where `curl` may GET
    hide: tuple[PathOnAnyHost, ...] = ()  # more paths that no tool may read, here or on a host


class Retention(Section):
    history_days: Positive = 365
    snapshot_days: Positive = 30
    scratch_days: Positive = 7


class Voice(Section):
    provider: Annotated[Literal["api", "local"], Word] = "api"
    base_url: Url = "https://api.openai.com/v1"
    name: str = ""
    api_key: Token = ""


class Web(Section):
    private_hosts: Words = ()
    searxng_url: Url | None = None
    brave_api_key: Token = ""
    brave_url: Url = "https://api.search.brave.com"
    hosted_search: bool = False
    chromium: FilePath | None = None


class McpServer(Section):
    type: str = ""  # other clients' configs carry it; `command` or `url` decides
    command: str | None = None
    args: Words = ()
    env: dict[str, str] = Field({}, repr=False)
    url: Url | None = None
    headers: dict[str, str] = Field({}, repr=False)
    read_only: Words = ()
    trust_hints: bool = False

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("it needs either command or url")
        return self


class LanguageServer(Section):
    command: Words
    extensions: Words


class Telemetry(Section):
    listen: Listen | None = None  # /health and /metrics
    log_level: Annotated[Literal["debug", "info", "warning", "error"], Word] = "info"
    log_format: Annotated[Literal["text", "json"], Word] = "text"
    otlp_url: Url | None = None


class Config(Section):
    workspace: FilePath = Field(Path("workspace"), validate_default=True)
    state_dir: FilePath = Field(default_factory=lambda: user_data_path("planbot"), validate_default=True)
    database: Token = ""
    language: Annotated[str, AfterValidator(_language)] = "auto"
    plan_headings: Annotated[str, AfterValidator(_language)] = "cs"  # auto follows the conversation
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    model: ModelConfig | None = None
    models: dict[str, ModelConfig] = {}  # more models, by a name of the owner's choice
    roles: dict[Literal["ask", "plan", "agent", "orchestrator", "subagent", "summary", "fallback"], str] = {}
    people: dict[str, Accounts] = {}
    secrets: dict[str, str] = Field({}, repr=False)
    hosts: dict[HostName, HostConfig] = {}
    groups: dict[HostName, Words] = {}  # hosts or other groups, in rollout order
    inventory: FilePath | None = None  # Ansible's; loading the file adds what it holds to the two above
    permissions: Permissions = Field(default_factory=Permissions)
    limits: Limits = Field(default_factory=Limits)
    read_only: ReadOnly = Field(default_factory=ReadOnly)
    retention: Retention = Field(default_factory=Retention)
    voice: Voice | None = None
    web: Web = Field(default_factory=Web)
    mcp_servers: dict[str, McpServer] = Field({}, alias="mcpServers")
    language_servers: dict[str, LanguageServer] = {}
    alerts: Alerts = Field(default_factory=Alerts)
    telemetry: Telemetry = Field(default_factory=Telemetry)

    _file: Path | None = None
    _variables: frozenset[str] = frozenset()
    _inventory_files: tuple[Path, ...] = ()
    _inventory_notes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.state_dir.is_relative_to(self.workspace) or self.workspace.is_relative_to(self.state_dir):
            raise ValueError("state_dir and workspace must be separate folders, neither inside the other")
        for role, name in self.roles.items():
            if name not in self.models:
                raise ValueError(f"roles.{role} names {name!r}, which is not under models")
        check_groups(self.groups, self.hosts)
        for name, source in self.alerts.sources.items():
            try:
                self.conversation(source.chat)
            except ValueError as fault:
                raise BadSetting(("alerts", "sources", name, "chat"), str(fault)) from None
        return self

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def variables(self) -> frozenset[str]:
        """The environment variables that the file reads. No command inherits them."""
        return self._variables

    @property
    def inventory_files(self) -> tuple[Path, ...]:
        """The inventory and its folders of variables, which may hold passwords."""
        return self._inventory_files

    @property
    def inventory_notes(self) -> tuple[str, ...]:
        """What of the inventory was left out."""
        return self._inventory_notes

    @property
    def platforms(self) -> dict[str, Platform]:
        return {name: part for name, part in self if isinstance(part, Platform)}

    @property
    def zone(self) -> tzinfo:
        if self.timezone:
            return ZoneInfo(self.timezone)
        from tzlocal import get_localzone

        return get_localzone()

    def conversation(self, written: str) -> Address:
        """The one that `platform:chat` means."""
        name, _, chat = (part.strip() for part in written.partition(":"))
        if name == TERMINAL and not self.platforms:
            return Address(TERMINAL, chat)
        if not (platform := self.platforms.get(name := name.lower())):
            known = ", ".join(self.platforms) or "none yet"
            raise ValueError(f"write a configured platform ({known}), a colon and a chat's id, as in telegram:111")
        if not (found := re.fullmatch(platform.chat_shape, chat)):
            raise ValueError(f"{chat!r} is not a chat's id. Write {name}:{platform.chat_example}")
        return Address(name, *found.groups(""))

    def add_host(self, name: str, host: HostConfig) -> None:
        """The one change to a config in use. It makes a new dict, since a thread may be going through the old."""
        vars(self)["hosts"] = self.hosts | {name: host}

    def approvals_needed(self, hosts: Iterable[str]) -> int:
        """How many different people must approve work on these hosts."""
        return 2 if any(name in self.hosts and self.hosts[name].two_person for name in hosts) else 1

    def secret_values(self) -> set[str]:
        values = {*self.secrets.values(), self.web.brave_api_key, *(host.passphrase for host in self.hosts.values())}
        values |= {part.api_key for part in (self.model, self.voice, *self.models.values()) if part}
        values |= set(re.findall(r"://[^:/]*:([^@]+)@", self.database))
        for model in filter(None, (self.model, *self.models.values())):
            values |= {value for name, value in model.headers.items() if _SECRET_NAME.search(name)}
        for server in self.mcp_servers.values():
            values |= {value for name, value in {**server.env, **server.headers}.items() if _SECRET_NAME.search(name)}
        values = values.union(*(source.tokens() for source in self.alerts.sources.values()))
        return values.union(*(part.tokens() for part in self.platforms.values())) - {""}


@cache
def with_platforms(names: frozenset[str]) -> type[Config]:
    """The config, with a section and a kind of account for each of the names that is an installed platform."""
    kinds = platforms.ranked(names - {*_OWN_KEYS, *Accounts.model_fields})
    if not kinds:
        return Config
    sections: dict[str, Any] = {name: (kind | None, None) for name, kind in kinds.items()}
    ids: dict[str, Any] = {
        name: (get_args(kind.model_fields["allow"].annotation)[0] | None, None) for name, kind in kinds.items()
    }
    accounts: Any = create_model("Accounts", __base__=Accounts, **ids)
    return create_model("Config", __base__=Config, people=(dict[str, accounts], {}), **sections)


_OWN_KEYS = {field.alias or name for name, field in Config.model_fields.items()}
_SECRET_NAME = re.compile("token|key|secret|pass|auth", re.IGNORECASE)
