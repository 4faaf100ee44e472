"""Asking a file's own program whether it would accept the file."""

import base64
import json
import re
import shlex
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.domain.package_data import data_script
from bot.hosts.sandbox.shell import ReadOnlyShell

SECONDS = 30
MOST_CHARACTERS = 60_000  # copies travel in the command line


@dataclass(frozen=True)
class Verdict:
    validator: str
    valid: bool | None  # None if it could not tell
    detail: str = ""


def _yaml(text: str) -> None:
    import yaml

    try:
        list(yaml.compose_all(text, yaml.SafeLoader))  # builds no objects, so an application's own tags pass
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None


_PARSERS: dict[str, tuple[str, Callable[[str], object]]] = {
    ".json": ("JSON", json.loads),
    ".toml": ("TOML", tomllib.loads),
    ".yaml": ("YAML", _yaml),
    ".yml": ("YAML", _yaml),
}


async def validate(
    shell: ReadOnlyShell, host: str, path: str, files: Mapping[str, str], masked: Mapping[str, str]
) -> Verdict | None:
    """`files` are the host's as the plan leaves them; only masked text goes there. None without a validator."""
    if parser := _PARSERS.get(PurePosixPath(path).suffix.lower()):
        try:
            parser[1](files[path])
        except (ValueError, RecursionError) as error:
            return Verdict(parser[0], False, str(error))
        return Verdict(parser[0], True)
    if not (chosen := _script(path, masked)):
        return None
    name, script = chosen
    if len(script) > MOST_CHARACTERS:
        return Verdict(name, None)
    begin = f"{data_script('runs/validators.sh')}begin {name.split()[0]}"
    outcome = await shell.run(host, f"{begin}\n{script}", seconds=SECONDS)
    if outcome.exit_code == 3:
        return None
    return Verdict(name, outcome.ok if outcome.exit_code in (0, 1) else None, outcome.text)


def _script(path: str, files: Mapping[str, str]) -> tuple[str, str] | None:
    def content(name: str) -> str:
        return f"echo {base64.b64encode(files[name].encode(errors='replace')).decode()} |"

    if re.search(r"/sshd_config(?:\.d/[^/]+)?$", path):
        return "sshd -t", f'{content(path)} base64 -d >"$s/copy" || exit 2; check_sshd'
    if re.search(r"/sudoers(?:\.d/[^/]+)?$", path):
        return "visudo -c", f'{content(path)} base64 -d >"$s/copy" || exit 2; check_sudoers'
    if re.search(r"/nginx(?:/|\.conf$)", path):
        copies = "\n".join(f"{content(name)} put {shlex.quote(name)}" for name in files)
        return "nginx -t", f"copy_nginx {shlex.quote(path)}\n{copies}\ncheck_nginx"
    return None
