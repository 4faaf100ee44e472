"""Running an extension's function in a child process, with no secrets and a deadline."""

import base64
import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bot.domain.problem import Problem
from bot.hosts.commands import Outcome
from bot.hosts.host import LOCAL, Host
from bot.hosts.sandbox.probe import Level
from bot.hosts.sandbox.shell import ReadOnlyShell
from bot.integrations.extensions.manifest import Extension

LONGEST_ANSWER = 100_000
_KEEP = 12 * LONGEST_ANSWER + 100  # JSON may spend twelve bytes on a character
_CHILD = shlex.join([sys.executable, "-I", "-B", str(Path(__file__).with_name("child.py"))])


async def call(
    extension: Extension,
    function: str,
    positional: Sequence[Any],
    named: Mapping[str, Any],
    *,
    host: Host,
    shell: ReadOnlyShell,
) -> str:
    request = {"folder": str(extension.folder), "function": function, "positional": positional, "named": named}
    data = json.dumps({**request, "longest": LONGEST_ANSWER}, default=str).encode()
    seconds = extension.manifest.timeout_seconds
    if extension.read_only and await shell.level(LOCAL) is Level.ENFORCED:
        # The sandbox takes a command and no input.
        line = f"printf %s {base64.b64encode(data).decode()} | base64 -d | {_CHILD}"
        outcome = await shell.run(LOCAL, line, seconds=seconds, keep=_KEEP)
    else:
        outcome = await host.run(_CHILD, seconds=seconds, stdin=data, keep=_KEEP)
    return _answer(extension, function, outcome)


def _answer(extension: Extension, function: str, outcome: Outcome) -> str:
    if outcome.exit_code is None:
        seconds = f"{extension.manifest.timeout_seconds:g}"
        raise Problem("integrations.extension_slow", name=extension.name, function=function, seconds=seconds)
    try:
        answer: dict[str, str] = json.loads(outcome.stdout)
    except ValueError:
        said = outcome.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        answer = {"error": f"exit {outcome.exit_code} {said}".strip()}
    if "error" in answer:
        raise Problem("integrations.extension_failed", name=extension.name, function=function, reason=answer["error"])
    return answer["text"].encode(errors="replace").decode()
