"""What running a command takes on any machine: checking it, an environment without secrets, keeping its output."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from bot.config.schema import Config
from bot.domain.package_data import data_script
from bot.domain.problem import Problem

LONGEST = 120_000  # Linux takes 128 KiB in one argument or variable
NESTED_SHELL = {"SHLVL": "2"}  # else, under sshd, every `bash -c` reads ~/.bashrc again
# A shell gets its script in this variable. In an argument, `pgrep -f name` would find the name in its own command.
SCRIPT = "_pb"
RUN_SCRIPT = f'eval "unset {SCRIPT};${SCRIPT}"'
IN_ORDER = "exec 2>&1; "  # before a script: two streams, once apart, can't be put back in order
END_FAMILY = data_script("hosts/family.sh", "hosts/end_family.sh")
_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|(^|_)(KEYS?|PASS|AUTH|PAT|DSN|COOKIE)(_|$)|_PWD$", re.I
)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:]*:[^/\s]+@")
_ESSENTIAL = {"PATH", "HOME", "USER", "LOGNAME", "SSH_AUTH_SOCK"}  # the last is a socket's path; `git push` needs it


@dataclass(frozen=True)
class Outcome:
    exit_code: int | None  # None when the deadline ended it
    stdout: bytes  # the start and the end, if there was more than `keep`
    stderr: bytes
    total_bytes: int
    cut: bool = False

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def text(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace")


@dataclass(frozen=True)
class Command:
    text: str
    seconds: float
    capture: "Capture"
    stdin: bytes = b""
    env: Mapping[str, str] = field(default_factory=dict)
    own: bool = False  # a script of the bot's, in plain sh, that needs no login shell of its own


def unlisted(shell: str, script: str) -> str:
    """Shell text that runs `script` as `shell -c` would, but keeps it out of the process list."""
    return f"{SCRIPT}={shlex.quote(script)} {shell} -c '{RUN_SCRIPT}'"


def check_command(command: str, env: Mapping[str, str]) -> None:
    for text in (command, *env.values()):
        if "\0" in text or re.search("[\ud800-\udc7f\udd00-\udfff]", text):
            raise Problem("hosts.bad_command")
        if len(text.encode(errors="surrogateescape")) > LONGEST:
            raise Problem("hosts.long_command", limit=LONGEST)
    for name in env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise Problem("hosts.bad_variable", name=name)


class _Ends:
    """The first and last bytes of a stream."""

    def __init__(self, keep: int) -> None:
        self._keep, self._kept, self.size = keep, bytearray(), 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._kept += data
        if (excess := len(self._kept) - self._keep) > 0:
            del self._kept[self._keep // 2 : self._keep // 2 + excess]

    def value(self) -> bytes:
        if self.size <= self._keep:
            return bytes(self._kept)
        start, end = self._kept[: self._keep // 2], self._kept[self._keep // 2 :]
        gap = b"\n[... output cut ...]\n"
        if len(end) < 2 * len(gap):
            return bytes(self._kept)
        end = end[len(gap) :]
        # Whole lines where there are any: half a secret can't be recognised and masked.
        return bytes(start[: start.rfind(b"\n")] + gap + end[end.find(b"\n", 0, -1) + 1 :])


class Capture:
    """A command's output, at most `keep` bytes of each stream."""

    def __init__(self, keep: int, sink: Callable[[bytes], None] | None) -> None:
        self._keep, self._sink = keep, sink
        self._stdout, self._stderr = _Ends(keep), _Ends(keep)

    def add(self, data: bytes, *, error: bool) -> None:
        (self._stderr if error else self._stdout).add(data)
        if self._sink and data:
            self._sink(data)

    def outcome(self, exit_code: int | None) -> Outcome:
        sizes = self._stdout.size, self._stderr.size
        return Outcome(exit_code, self._stdout.value(), self._stderr.value(), sum(sizes), max(sizes) > self._keep)


def scrubbed_environment(config: Config) -> dict[str, str]:
    secrets = config.secret_values()

    def is_secret(name: str, value: str) -> bool:
        if name in _ESSENTIAL:
            return False
        return bool(
            name in config.variables
            or _SECRET_NAME.search(name)
            or (_URL_WITH_PASSWORD.search(value) and not name.lower().endswith("_proxy"))
            or any(secret in value if len(secret) >= 6 else secret == value for secret in secrets)
        )

    return {name: value for name, value in os.environ.items() if not is_secret(name, value)}
