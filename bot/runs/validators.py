"""Asking a file's own program whether it would accept the file."""

import base64
import json
import re
import shlex
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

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
_START = "PATH=$PATH:/usr/sbin:/sbin:/usr/local/sbin; s=$(mktemp -d) || exit 2\ncommand -v {0} >/dev/null || exit 2\n"
# Without root, sshd reads its settings and then misses its keys.
_SSHD = """
said=$(sshd -t -f "$s/copy" 2>&1) && exit
case $said in *"no hostkeys"*|*"privilege separation"*) exit;; esac
echo "$said" | sed "s|$s/copy|sshd_config|g"; exit 1
"""
_VISUDO = 'said=$(visudo -c -f "$s/copy" 2>&1) && exit\necho "$said" | sed "s|$s/copy|sudoers|g"; exit 1\n'
# The whole folder is copied, with its links and includes bent to the copy.
_NGINX_COPY = """
root=${file%/*}
until [ -z "$root" ] || [ -e "$root/nginx.conf" ] || [ "$file" = "$root/nginx.conf" ]; do root=${root%/*}; done
[ -n "$root" ] || exit 3
[ "$(du -sk "$root" 2>/dev/null | cut -f1)" -lt 50000 ] || exit 2
cp -RP "$root" "$s/c" 2>/dev/null
find "$s/c" -type l | while read -r link; do
  target=$(readlink -f "$root${link#"$s/c"}")
  case $target in "$root"/*) target=$s/c${target#"$root"};; esac
  ln -sfn "$target" "$link"
done
put() { case $1 in "$root"/*) to=$s/c${1#"$root"}; mkdir -p "${to%/*}"; rm -f "$to"; base64 -d >"$to";; esac; }
"""
# nginx says this before it opens logs and ports, which the sandbox refuses. The second try shows that it read the file.
_NGINX = """
grep -rlF "$root/" "$s/c" | while read -r f; do
  sed "/include/s|$root/|$s/c/|" "$f" >"$s/bent" && cat "$s/bent" >"$f"
done
accepts() { nginx -t -c "$s/c/nginx.conf" >"$s/said" 2>&1; grep -q "syntax is ok" "$s/said"; }
accepts || { grep -v "\\[alert\\]" "$s/said" | sed "s|$s/c|$root|g"; exit 1; }
echo "}" >>"$s/c${file#"$root"}"
! accepts || exit 2
"""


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
    outcome = await shell.run(host, _START.format(name.split()[0]) + script, seconds=SECONDS)
    if outcome.exit_code == 3:
        return None
    return Verdict(
        name, {0: True, 1: False}.get(outcome.exit_code if outcome.exit_code is not None else 2), outcome.text
    )


def _script(path: str, files: Mapping[str, str]) -> tuple[str, str] | None:
    def content(name: str) -> str:
        return f"echo {base64.b64encode(files[name].encode(errors='replace')).decode()} |"

    if re.search(r"/sshd_config(?:\.d/[^/]+)?$", path):
        return "sshd -t", f'{content(path)} base64 -d >"$s/copy" || exit 2{_SSHD}'
    if re.search(r"/sudoers(?:\.d/[^/]+)?$", path):
        return "visudo -c", f'{content(path)} base64 -d >"$s/copy" || exit 2\n{_VISUDO}'
    if re.search(r"/nginx(?:/|\.conf$)", path):
        copies = "\n".join(f"{content(name)} put {shlex.quote(name)}" for name in files)
        return "nginx -t", f"file={shlex.quote(path)}{_NGINX_COPY}{copies}{_NGINX}"
    return None
