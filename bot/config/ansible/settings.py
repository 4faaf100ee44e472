"""An inventory's hosts and groups as entries of the config. No secret gets through."""

import getopt
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from bot.config.ansible.source import Source, Variables
from bot.config.ansible.variables import Folders, variables_by_host
from bot.config.names import host_name, inner_first, spellings, variable_name, variable_value
from bot.domain.host_names import host_ranges
from bot.domain.secret_shapes import find_secrets

_FIELDS = {  # of two for one field, the later wins
    "ansible_host": "address",
    "ansible_ssh_host": "address",
    "ansible_port": "port",
    "ansible_ssh_port": "port",
    "ansible_user": "user",
    "ansible_ssh_user": "user",
    "ansible_private_key_file": "key_file",
    "ansible_ssh_private_key_file": "key_file",
}
_OVER_SSH = ("ssh", "smart", "paramiko", "paramiko_ssh")
_ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
_OPTIONS = {"-J": "jump", "proxyjump": "jump", "-F": "ssh_config", "userknownhostsfile": "known_hosts"}
_SAME_ROUTE = re.compile(  # options that change neither where a connection leads nor as whom
    r"-[ACq]|stricthostkeychecking|control\w+|serveralive\w+|connect\w+|forwardagent|identitiesonly|loglevel"
    r"|compression|batchmode|\w+authentications?"
)
_PLAIN_JUMP = re.compile(r"ssh(?: -q| -W %h:%p)* (\w[\w.@-]*)(?: -q| -W %h:%p)*")
_SECRET_NAME = re.compile(r"(?i)passw|passphrase|secret|token|vault|(?<![a-z])(?:keys?|pass|pwd?|auth)(?![a-z])")
_TEMPLATE = re.compile(r"\{[{%#]")


@dataclass(frozen=True)
class Imported:
    hosts: dict[str, dict[str, Any]]
    groups: dict[str, list[str]]
    files: tuple[Path, ...]
    notes: tuple[str, ...]


def imported(file: Path, own: dict[str, dict[str, Any]]) -> Imported:
    """`own` is the config's `hosts`, which overrides field by field and variable by variable."""
    source, folders = Source(file), Folders(file.parent)
    grouped = {host for name, each in source.groups.items() if name not in ("all", "ungrouped") for host in each.hosts}
    source.groups["ungrouped"].hosts = [name for name in source.hosts if name not in grouped]
    hosts, not_ssh = {}, []
    for name, variables in variables_by_host(source, folders).items():
        connection = variables.pop("ansible_connection", None) or "ssh"
        try:
            if name in own or _plain("ansible_connection", connection).rpartition(".")[2] in _OVER_SSH:
                hosts[host_name(name)] = _host(variables, own.get(name, {}), file.parent)
            else:
                not_ssh.append(name)
        except ValueError as error:
            raise ValueError(f"{file}, host {name}: {error}") from None
    known = spellings(hosts)
    for name in own:  # as a second host, it would leave the first without its `two_person`
        if name not in hosts and (alike := known.get(name.casefold())):
            raise ValueError(f"{file} has the host {alike[0]}. Under hosts, write that instead of {name}")
    notes = [f"Left out, as not reached over SSH: {host_ranges(not_ssh, 200)}."] if not_ssh else []
    notes += [f"Not read, as encrypted: {host_ranges(map(str, folders.encrypted), 200)}."] if folders.encrypted else []
    return Imported(own | hosts, _groups(source, hosts), (file, *folders.places()), tuple(notes))


def _groups(source: Source, hosts: dict[str, Any]) -> dict[str, list[str]]:
    """Ansible allows groups with no hosts, and `[db]` with the one host `db`. Here they are no groups."""
    kept: dict[str, list[str]] = {}
    for name in inner_first({name: group.children for name, group in source.groups.items()}):
        group = source.groups[name]
        members = [host for host in group.hosts if host in hosts] + [each for each in group.children if each in kept]
        if members := list(dict.fromkeys(hosts if name == "all" else members)):
            kept[name] = members
    return {name: kept[name] for name in source.groups if kept.get(name, [name]) != [name]}


def _host(variables: Variables, own: dict[str, Any], folder: Path) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name in _ARGUMENTS:
        try:
            fields = _from_arguments(name, _plain(name, variables.pop(name, None) or "")) | fields
        except ValueError:
            if not own.keys() & {"jump", "ssh_config"}:  # with one of these, the config gives the route
                raise
    chosen = {key: name for name, key in _FIELDS.items() if variables.get(name) is not None and key not in own}
    fields |= {key: _plain(name, variables[name]) for key, name in chosen.items()}
    if not re.fullmatch(r"[0-9]{1,5}", port := fields.get("port", "22")) or not 0 < int(port) < 65536:
        raise ValueError("its port must be a number from 1 to 65535")
    for key in fields.keys() & {"key_file", "known_hosts", "ssh_config"}:
        fields[key] = folder / Path(fields[key]).expanduser()
    usable = {name: value for name, value in variables.items() if isinstance(value, str) and _is_usable(name, value)}
    return fields | own | ({"vars": usable | given} if isinstance(given := own.get("vars", {}), dict) else {})


def _plain(name: str, value: Any) -> str:
    if not isinstance(value, str) or _TEMPLATE.search(value):
        raise ValueError(f"{name} is a template, a vault value or a list. Write it out, or set it under hosts")
    return value


@cache
def _from_arguments(name: str, text: str) -> dict[str, str]:
    """An option that is dropped unread could send a command to another machine."""
    advice = "Move it to an ssh_config file, and name that with -F"
    try:
        options, rest = getopt.getopt(shlex.split(text), "ACqF:J:o:")
    except getopt.GetoptError as error:
        raise ValueError(f"{name} has -{error.opt}, which planbot can't follow. {advice}") from None
    fields: dict[str, str] = {}
    for option, value in [*options, *(("a stray word", "") for _ in rest)]:
        if option == "-o" and (found := re.fullmatch(r"(\w+)[\s=]+(.*)", value)):
            option, value = found[1].lower(), found[2]
        if option == "proxycommand" and " -W " in value and (jump := _PLAIN_JUMP.fullmatch(value)):
            option, value = "-J", jump[1]
        if option not in _OPTIONS and not _SAME_ROUTE.fullmatch(option):
            raise ValueError(f"{name} has {option}, which planbot can't follow. {advice}")
        if option in _OPTIONS and value != "/dev/null":
            fields.setdefault(_OPTIONS[option], value)
    return fields


@cache
def _is_usable(name: str, value: str) -> bool:
    if name in _FIELDS or _SECRET_NAME.search(name) or _TEMPLATE.search(value) or value.startswith("$ANSIBLE_VAULT"):
        return False
    with suppress(ValueError):
        return not any(find_secrets(f"{variable_name(name)}={variable_value(value)}"))
    return False
