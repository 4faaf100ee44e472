"""Loading the allow-list."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.config.schema import Config


@dataclass(frozen=True)
class Rules:
    extra: tuple[Path, ...]
    http_hosts: frozenset[str]


def load_rules(extra: Sequence[Path] = (), http_hosts: Collection[str] = ("localhost", "127.0.0.1", "::1")) -> Rules:
    return Rules(tuple(extra), frozenset(http_hosts))


def rules_for(config: Config) -> Rules:
    return load_rules(config.read_only.rules, config.read_only.http_hosts)
