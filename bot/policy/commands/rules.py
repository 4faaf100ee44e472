"""Loading the allow-list: the bundled rule files and an owner's own. docs/allow-list.md describes the format."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bot.domain.problem import Phrase, Problem
from bot.domain.text import decode_text
from bot.policy.commands.verdict import Access

if TYPE_CHECKING:
    from bot.config.schema import Config

DATA = Path(__file__).parent / "data"
MAX_FILE_BYTES = 1_000_000
CHECKS = ("awk", "curl", "find", "mysql", "printf", "psql", "sed", "shell", "silent", "sqlite", "test", "xargs")
FIELD_TYPES: dict[str, type] = {
    **dict.fromkeys(("flags", "before", "needs", "match", "access", "check", "hint"), str),
    **dict.fromkeys(("args", "wraps"), int),
    **dict.fromkeys(("ordered", "group"), bool),
}
FLAG = re.compile(r"(--?[^\s=?]+)(\?|=.*)?|\*")

# A flag maps to "" (no value), "?" (an optional, attached value) or "=" and the value's pattern.
Flags = Mapping[str, str]
Name = tuple[str, ...]


@dataclass(frozen=True)
class Form:
    """One way to call a program or a subcommand."""

    flags: Flags = field(default_factory=dict)  # its subcommands take these too
    before: Flags = field(default_factory=dict)  # only ahead of a subcommand
    needs: tuple[str, ...] = ()
    args: int | None = None
    match: str | None = None
    access: Access | None = None
    check: str = ""
    hint: str = ""
    wraps: int | None = None
    ordered: bool = False
    group: bool = False  # a read only with a listed subcommand


Table = dict[Name, tuple[Form, ...]]


@dataclass(frozen=True, eq=False)
class Rules:
    own: Table
    http_hosts: frozenset[str]
    runners: bool = False

    @cached_property
    def forms(self) -> Table:
        return _merge(_bundled("reads"), _bundled("runners") if self.runners else {}, self.own)

    @cached_property
    def with_runners(self) -> Rules:
        """These rules, and the test, lint and type-check runners."""
        return Rules(self.own, self.http_hosts, runners=True)

    def answers_help(self, program: str) -> bool:
        # An owner's script may ignore `--help` and do its work.
        return (program,) in _bundled("reads")

    def subcommands(self, name: Name) -> list[str]:
        return [each[-1] for each in self.forms if each[:-1] == name]


def load_rules(extra: Sequence[Path] = (), http_hosts: Collection[str] = ("localhost", "127.0.0.1", "::1")) -> Rules:
    """An owner's files are read now, so that a fault shows at start-up; the bundled ones at first use."""
    files = [file for path in extra for file in (_files_in(path) if path.is_dir() else [path])]
    return Rules(_merge(*map(_read, files)), frozenset(host.strip().strip("[]").lower() for host in http_hosts))


def rules_for(config: Config) -> Rules:
    addresses = [host.address for host in config.hosts.values() if host.address]
    return load_rules(config.read_only.rules, [*config.read_only.http_hosts, *addresses])


@cache
def _bundled(folder: str) -> Table:
    return _merge(*map(_read, _files_in(DATA / folder)))


def _files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix.lower() == ".toml" and file.name[0] != ".")


def _merge(*tables: Table) -> Table:
    merged: Table = {}
    for table in tables:
        for name, forms in table.items():
            merged[name] = merged.get(name, ()) + forms
    for name in list(merged):
        for length in range(1, len(name)):
            parent = merged.get(name[:length], ())
            if not any(form.group for form in parent):
                merged[name[:length]] = (Form(group=True), *parent)
    return merged


def _read(file: Path) -> Table:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise Problem("policy.rules_too_big", file=str(file), limit=MAX_FILE_BYTES)
        entries = tomllib.loads(decode_text(data))
    except (OSError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise Problem("policy.rules_unreadable", file=str(file), cause=cause) from None
    sets = {key: value for key, value in entries.items() if key.startswith("$") and isinstance(value, str)}
    table: Table = {}
    for key in (key for key in entries if key not in sets):
        try:
            forms = tuple(
                _form(each, sets) for each in (entries[key] if type(entries[key]) is list else [entries[key]])
            )
        except Problem as problem:
            raise Problem("policy.rule_invalid", file=str(file), rule=key, fault=problem.phrase) from None
        if not key.split():
            raise Problem("policy.rule_invalid", file=str(file), rule=key, fault=Phrase("policy.rule_nameless"))
        for name in product(*(part.split("|") for part in key.split())):
            table[name] = table.get(name, ()) + forms
    return table


def _form(entry: Any, sets: Mapping[str, str]) -> Form:
    if not isinstance(entry, str | dict):
        raise _bad_value("flags", entry)
    values: dict[str, Any] = {"flags": entry} if isinstance(entry, str) else dict(entry)
    for key, value in values.items():
        if key not in FIELD_TYPES:
            raise Problem("policy.rule_field", field=key, known=", ".join(FIELD_TYPES))
        if type(value) is not FIELD_TYPES[key] or (type(value) is int and value < 0):
            raise _bad_value(key, value)
    values["flags"] = _flags(values.get("flags", ""), sets)
    values["before"] = _flags(values.get("before", ""), sets)
    values["needs"] = tuple(values.get("needs", "").split())
    if "access" in values:
        if values["access"].upper() not in Access.__members__:
            raise _bad_value("access", values["access"])
        values["access"] = Access[values["access"].upper()]
    if "check" in values and values["check"] not in CHECKS:
        raise _bad_value("check", values["check"])
    if "*" in values["flags"] and isinstance(entry, dict) and entry.keys() - {"flags", "access", "hint"}:
        raise Problem("policy.rule_star")
    _require_pattern("match", values.get("match", ""))
    return Form(**values)


def _flags(text: str, sets: Mapping[str, str]) -> Flags:
    flags = {}
    for item in (each for word in text.split() for each in sets.get(word, word).split()):
        found = FLAG.fullmatch(item)
        if not found:
            raise _bad_value("flags", item)
        flags[found[1] or "*"] = found[2] or ""
        _require_pattern("flags", (found[2] or "")[1:])
    return flags


def _require_pattern(key: str, pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error:
        raise _bad_value(key, pattern) from None


def _bad_value(key: str, value: object) -> Problem:
    return Problem("policy.rule_value", field=key, value=str(value)[:60])
