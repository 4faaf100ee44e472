"""Finding and reading the settings file. An error names the key and its line."""

import difflib
import os
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from platformdirs import user_config_path
from pydantic import BaseModel, ValidationError

from bot.config import platforms
from bot.config.fields import NO_HANDLES
from bot.config.files import BoundedLoader, read_text
from bot.config.names import BadSetting
from bot.config.schema import Accounts, Config, with_platforms

MAX_DEPTH = 20

# Other programs' ways to name a variable. A `$` inside a word is none, since passwords have those.
_NOT_OUR_VARIABLE = re.compile(
    r"(?<![^\s:=/])\$[A-Z_][A-Z0-9_]++(?![^\s@/:.])|\$\{\w++:?[-?=+][^}]{0,200}\}|(?<!\S)\$\{(?!\w++\})"
    r"|^(?:\$(?i:\w*(?:key|token|secret|password))|\$\(.+\)|%[A-Z_]\w+%|(?:\{?\$?env:|os\.environ/)[A-Z_]\w*\}?)$"
)
# Left empty, these would get a default that allows more than their author may have meant.
_GUARDS = ("two_person", "files_only", "sudo", "write", "network", "approvers", "owners", "http_hosts")

KeyPath = tuple[str | int, ...]


class ConfigError(Exception):
    def __init__(self, message: str, path: KeyPath = ()) -> None:
        super().__init__(message)
        self.path = path


def default_file() -> Path:
    return user_config_path("planbot") / "config.yaml"


def found_file() -> Path | None:
    return next((file for file in (Path("config.yaml"), default_file()) if file.exists()), None)


def load_config(file: Path | None = None) -> Config:
    """Read `file`, else ./config.yaml, else the user's own; with none of them, the defaults."""
    file = file or found_file()
    if file is None:
        return _Reader(Path("config.yaml")).validate({})
    return parse_config(config_text(file), file)


def config_text(file: Path) -> str:
    try:
        return read_text(file, "`planbot init` writes a new one.")
    except ValueError as error:
        raise ConfigError(str(error)) from None


def read_values(text: str, file: Path) -> Any:
    """What the text says, with no defaults and no checks."""
    return _Reader(file).read(text)


def parse_config(text: str, file: Path) -> Config:
    """The settings that `file` would give if it held `text`."""
    reader = _Reader(file)
    try:
        config = reader.validate(reader.with_inventory(reader.read(text)))
    except ImportError as error:
        raise ConfigError(f"{file} names a channel that can't be loaded ({error}). Install it again.") from None
    config._inventory_files, config._inventory_notes = reader.inventory_files, reader.inventory_notes
    config._file, config._variables = file.resolve(), frozenset(reader.variables)
    return config


class _Reader:
    """Builds values from YAML's nodes, so that scalars stay as typed (`no`, `0123`) and each key keeps its line."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.lines: dict[KeyPath, int] = {}
        self.variables: set[str] = set()
        self.inventory_files: tuple[Path, ...] = ()
        self.inventory_notes: tuple[str, ...] = ()

    def read(self, text: str) -> Any:
        try:
            root = yaml.compose(text, BoundedLoader)
            return (self._value(root, ()) if root else None) or {}
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = error.note or "Check the indentation (spaces, not tabs), and quote values with ${…}, *, # or a colon"
            if "\xa0" in text:
                line = text.count("\n", 0, text.index("\xa0")) + 1
                hint = "This line has a no-break space, as pasted text often does. Type a plain space"
            if "'@'" in str(error.problem):
                hint = f"Name people by their ids, in quotes if they start with @. {NO_HANDLES}"
            raise ConfigError(f"{self.file}, line {line}: this is not valid YAML ({error.problem}). {hint}.") from None
        except (yaml.YAMLError, RecursionError) as error:
            raise ConfigError(f"{self.file} is not valid YAML: {str(error).splitlines()[0]}.") from None

    def with_inventory(self, values: Any) -> Any:
        """Values of the wrong shape pass as they are, for `validate` to name."""
        if not isinstance(values, dict) or not isinstance(path := values.get("inventory"), str):
            return values
        hosts, groups = values.get("hosts", {}), values.get("groups", {})
        if not (isinstance(groups, dict) and isinstance(hosts, dict) and all(type(x) is dict for x in hosts.values())):
            return values
        from bot.config.ansible.settings import imported

        try:  # the path is not resolved: group_vars lies beside a link, not beside its target
            found = imported(self.file.resolve().parent / Path(path).expanduser(), hosts)
        except (ValueError, OSError, RuntimeError) as error:
            raise self._error(("inventory",), str(error).removesuffix(".")) from None
        self.inventory_files, self.inventory_notes = found.files, found.notes
        return values | {"hosts": found.hosts, "groups": found.groups | groups}

    def validate(self, values: Any) -> Config:
        try:
            return with_platforms(_named(values)).model_validate(values, context={"folder": self.file.resolve().parent})
        except RuntimeError as fault:  # how pathlib reports an unknown ~user, or a loop of links
            raise self._error((), f"a path can't be followed ({fault}). Write it in full") from None
        except ValidationError as invalid:
            # A misspelt key also leaves the right one missing; the misspelling is the cause.
            error = min(invalid.errors(), key=lambda each: each["type"] != "extra_forbidden")
            path = tuple(part for part in error["loc"] if part != "[key]")
            if isinstance(cause := error.get("ctx", {}).get("error"), BadSetting):
                path = cause.path
            raise self._error(path, _explain(error["type"], error["msg"], error["input"], path)) from None

    def _value(self, node: yaml.Node, path: KeyPath, is_script: bool = False) -> Any:
        self.lines.setdefault(path, node.start_mark.line + 1)
        if len(path) > MAX_DEPTH:
            raise self._error(path[:2], "it is nested too deeply")
        if isinstance(node, yaml.SequenceNode):
            is_script = any(item.value in ("-c", "-lc", "-ec", "-euc") for item in node.value)  # a shell's arguments
            return [self._value(item, (*path, index), is_script) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        if node.tag.endswith(":null"):
            return {"hosts": {}, "groups": []}.get(str(path[0])) if len(path) == 2 else None
        if node.tag == "!literal":
            return node.value
        if doubt := _doubt(node, is_script):
            raise self._error(path, f"{doubt}. If it is meant as it stands, put !literal before it")
        return re.sub(r"\$\{(\w+)\}", lambda found: self._variable(found[1], path), node.value)

    def _mapping(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error(path, "a key must be a name. Quote a value that starts with {")
            key = spelled_as_known(key_node.value, path)
            self.lines[*path, key] = key_node.start_mark.line + 1
            if key_node.tag.endswith(":merge"):
                for part in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                    if not isinstance(merged := self._value(part, path) or {}, dict):
                        raise self._error((*path, key), "it takes an alias. Write <<: *name")
                    inherited = merged | inherited
                continue
            if reason := "this key appears twice. Keep one" if key in own else _doubt(key_node):
                raise self._error((*path, key), reason)
            if key in _GUARDS and value_node.tag.endswith(":null") and key in _known_keys(path):
                raise self._error((*path, key), "the value is empty. Write one, or remove the key to take its default")
            own[key] = self._value(value_node, (*path, key))
        return {key: value for key, value in {**inherited, **own}.items() if value is not None}

    def _variable(self, name: str, path: KeyPath) -> str:
        if name not in os.environ:
            raise self._error(path, f"the environment variable {name} is not set. Export it, or write the value here")
        self.variables.add(name)
        return os.environ[name]

    def _error(self, path: KeyPath, reason: str) -> ConfigError:
        known = next((path[:end] for end in range(len(path), 0, -1) if path[:end] in self.lines), None)
        place = f"{self.file}, line {self.lines[known]}" if known else str(self.file)
        key = ".".join(part for part in path if isinstance(part, str))
        return ConfigError(f"{place}: {key + ': ' if key else ''}{reason}.", path)


def _named(values: Any) -> frozenset[str]:
    """The keys that may be platforms: the file's own, and those of each person."""
    if not isinstance(values, dict):
        return frozenset()
    people = values["people"].values() if isinstance(values.get("people"), dict) else ()
    return frozenset(values).union(*(accounts for accounts in people if isinstance(accounts, dict)))


def _doubt(node: Any, is_script: bool = False) -> str:
    """Why a scalar may not mean what it says, or "". It may be a secret, so it is not repeated."""
    if not node.style and node.value.startswith(tuple("“”„‘’‚«»")):
        return 'it has curly quotes. Type straight ones (")'
    if node.tag.startswith("!") and "${" not in node.value:
        return "YAML takes a leading ! for a tag. Quote the text, or write ${NAME} to read the environment"
    if not is_script and _NOT_OUR_VARIABLE.search(node.value):
        return "it looks like a variable, but only ${NAME} reads the environment, not $NAME or ${NAME:-default}"
    return ""


def _explain(kind: str, message: str, value: Any, path: KeyPath) -> str:
    if kind in ("int_parsing", "float_parsing"):
        return f"{value[:40]!r} is not a plain {'whole ' * (kind == 'int_parsing')}number. Drop units and separators"
    if kind == "extra_forbidden":
        known = list(_known_keys(path[:-1]))
        nearest = difflib.get_close_matches(str(path[-1]), known, 1, 0.5)
        return f"unknown key. The nearest is {nearest[0]}" if nearest else f"unknown key. Known: {', '.join(known)}"
    if kind == "string_type":
        return "expected one value. Quote a text that starts with [ or {"
    if kind == "missing":
        return "this key is required"
    if kind in ("model_type", "dict_type"):
        return "expected keys with values, as in config.example.yaml"
    return message.removeprefix("Value error, ").replace("Input should", "it should")


def spelled_as_known(key: str, path: KeyPath) -> str:
    def fold(name: str) -> str:
        return re.sub(r"[\s_-]", "", name.lower())

    return next((known for known in _known_keys(path) if fold(known) == fold(key)), key)


def _known_keys(path: KeyPath) -> Iterator[str]:
    kind: Any = Config
    for part in path:
        if kind is Config and part not in _fields(Config):
            kind = platforms.find(str(part))
        else:
            kind = typing.get_args(kind)[1] if typing.get_origin(kind) is dict else _fields(kind).get(str(part))
        if type(None) in typing.get_args(kind):
            kind = typing.get_args(kind)[0]
    yield from _fields(kind)
    if kind in (Config, Accounts):
        yield from platforms.names()


def _fields(kind: Any) -> dict[str, Any]:
    if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        return {}
    return {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
