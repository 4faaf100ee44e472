"""An inventory file, INI or YAML, as it is written. What isn't understood is a ValueError."""

import ast
import re
import shlex
import string
import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from bot.config.files import BoundedLoader, read_text

MOST_NAMES = 100_000  # with every range written out
YAML_ENDINGS = (".yml", ".yaml", ".json")
VAULT = "$ANSIBLE_VAULT;"

Variables = dict[str, Any]  # a plain value is a str, as written


@dataclass
class Group:
    hosts: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)
    variables: Variables = field(default_factory=dict)


class Source:
    def __init__(self, file: Path) -> None:
        self.hosts: dict[str, Variables] = {}
        self.groups: defaultdict[str, Group] = defaultdict(Group, all=Group(), ungrouped=Group())
        self._room = MOST_NAMES
        text = read_text(file, "Name one INI or YAML file")
        if text.startswith(("#!", "\x7fELF", VAULT)):
            raise ValueError(f"{file} is a program or is encrypted. Save its hosts as a plain INI or YAML file")
        if file.suffix.lower() in YAML_ENDINGS or re.match(r"(?:\s*+#.*+)*+\s*+(?:---|\{|[\w.-]+:\s)", text):
            for name, content in yaml_mapping(text, file).items():
                try:
                    self._yaml_group(name, content)
                except ValueError as error:
                    raise ValueError(f"{file}: {error}") from None
        else:
            self._ini(text, file)

    def _yaml_group(self, name: str, content: Any) -> None:
        if name == "plugin" and isinstance(content, str):
            raise ValueError("inventory plugins are not run. Save the output of `ansible-inventory --list --yaml`")
        group = self.groups[name]
        for key, part in _mapping(content, f"the group {name}").items():
            entries = _mapping({part: None} if isinstance(part, str) else part, f"{name}.{key}")
            if key == "vars":
                group.variables |= entries
            elif key == "hosts":
                for pattern, variables in entries.items():
                    self._add_hosts(pattern, group, _mapping(variables, f"the host {pattern}"))
            elif key == "children":
                group.children += entries
                for child, inside in entries.items():
                    self._yaml_group(child, inside)
            else:
                raise ValueError(f"the group {name} has the key {key}. It takes hosts, children and vars")

    def _ini(self, text: str, file: Path) -> None:
        name, kind, declared = "ungrouped", "hosts", {"all", "ungrouped"}
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            if header := re.fullmatch(r"\[([^:\]\s]+)(?::(hosts|vars|children))?\]\s*(?:#.*)?", line):
                name, kind = header[1], header[2] or "hosts"
                declared |= set() if kind == "vars" else {name}
                self.groups.setdefault(name, Group())
            elif line and line[0] not in "#;":
                try:
                    self._ini_line(line, self.groups[name], kind)
                except ValueError as error:  # the line may hold a password, so it is not repeated
                    raise ValueError(f"{file}, line {number}: {error}") from None
        for name in (*self.groups, *(child for group in self.groups.values() for child in group.children)):
            if name not in declared:
                raise ValueError(f"{file} names the group {name}, but has no section [{name}]")

    def _ini_line(self, line: str, group: Group, kind: str) -> None:
        if line[0] == "[" and line[-1] == "]":
            raise ValueError("a section is [name], [name:vars] or [name:children]")
        if kind == "vars":
            group.variables |= _assigned([line])
            return
        first, *rest = shlex.split(line, comments=True)
        if kind == "hosts":
            self._add_hosts(first, group, _assigned(rest))
        elif rest:
            raise ValueError("expected one group's name")
        else:
            group.children.append(first)

    def _add_hosts(self, pattern: str, group: Group, variables: Variables) -> None:
        if not (found := re.fullmatch(r"((?:[\w.-]|\[\w*:\w+(?::[1-9]\d*)?\])++)(?::(\d+))?", pattern)):
            raise ValueError("a host is name, name:port or web[01:20]. An IPv6 address goes into ansible_host")
        names = [""]
        for place, part in enumerate(re.split(r"[][]", found[1])):
            endings = _range(*part.split(":")) if place % 2 else [part]
            if len(names) * len(endings) > self._room:
                raise ValueError(f"the file names more than {MOST_NAMES:,} hosts")
            names = [name + ending for name in names for ending in endings]
        self._room -= len(names)
        group.hosts += names
        for name in names:
            self.hosts.setdefault(name, {"ansible_port": found[2]} if found[2] else {}).update(variables)


def _range(first: str, last: str, stride: str = "1") -> list[str]:
    first, letters, found = first or "0", string.ascii_letters, []
    if first.isdecimal() and last.isdecimal():
        width = len(first) if first.startswith("0") else 1
        if width in (1, len(last)):
            found = [f"{each:0{width}}" for each in range(int(first), int(last) + 1, int(stride))[: MOST_NAMES + 1]]
    elif {first, last} <= set(letters):
        found = list(letters[letters.index(first) : letters.index(last) + 1 : int(stride)])
    if not found:
        raise ValueError(f"[{first}:{last}] is no range. Write one like [1:20], [01:20] or [a:f]")
    return found


def _assigned(words: list[str]) -> Variables:
    if not all("=" in word for word in words):
        raise ValueError("expected name=value. Quote a value that has spaces")
    return {name.strip(): _literal(text.strip()) for name, _, text in (word.partition("=") for word in words)}


def _literal(text: str) -> Any:
    """Ansible reads an INI value as a Python literal where it is one. Here a number keeps its digits."""
    with suppress(ValueError, SyntaxError, TypeError, MemoryError), warnings.catch_warnings(action="ignore"):
        value = ast.literal_eval(node := ast.parse(text, mode="eval").body)
        return ast.get_source_segment(text, node) if isinstance(value, int | float | complex) else value
    return text


class _AsWritten(BoundedLoader):
    """Scalars stay text. A tag such as !vault gives something that is no plain value."""


for _kind in ("bool", "int", "float", "timestamp", "value"):
    _AsWritten.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)
_AsWritten.add_multi_constructor("!", lambda *_: ...)


def yaml_mapping(text: str, file: Path) -> Variables:
    try:
        return _mapping(yaml.load(text, _AsWritten), str(file))
    except (yaml.YAMLError, RecursionError) as error:  # its own text quotes the line, which may hold a password
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"{file}, line {mark.line + 1 if mark else 1}: this YAML is not valid, or too big") from None


def _mapping(value: Any, what: str) -> Variables:
    if value is not None and not (isinstance(value, dict) and all(isinstance(key, str) for key in value)):
        raise ValueError(f"{what} must be names with a colon after each, not a list or a text")
    return value or {}
