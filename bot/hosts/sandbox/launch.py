"""The shell text that starts a command inside a sandbox. Nothing is installed: the launcher travels in it."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bot.domain.package_data import data_script
from bot.hosts.commands import Outcome, unlisted
from bot.hosts.host import Host
from bot.hosts.sandbox.seccomp import build_filter, number

SYSTEM_PATH = (
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/homebrew/bin:/snap/bin"
    ":/run/wrappers/bin:/run/current-system/sw/bin"
)

_FILE_RIGHTS = 0x1FF6  # all of the first Landlock version's, but for executing and listing
_REFER, _TRUNCATE, _SCOPE_SIGNALS = 0x2000, 0x4000, 2


@dataclass(frozen=True)
class Launch:
    command: str
    hidden: Sequence[str] = ()
    sockets: bool = False


@dataclass(frozen=True)
class Landlock:
    interpreter: str  # the path of perl or python3
    machine: str
    abi: int
    shell: str

    def start(self, launch: Launch) -> str:
        handled = _FILE_RIGHTS | (_REFER if self.abi >= 2 else 0) | (_TRUNCATE if self.abi >= 3 else 0)
        numbers = [number(name, self.machine) for name in ("openat", "close", "prctl", "capget", "capset")]
        numbers += [handled, _SCOPE_SIGNALS if self.abi >= 6 else 0]
        code = build_filter(self.machine, self.abi, sockets=launch.sockets)
        language = "perl" if self.interpreter.endswith("perl") else "python"
        source = data_script(f"hosts/sandbox/launcher.{language}").replace("    ", " ")
        arguments = [",".join(map(str, numbers)), code.hex(), self.shell, launch.command, *launch.hidden]
        return f"{inline(self.interpreter, source)} {shlex.join(arguments)}"


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    shell: str

    def start(self, launch: Launch) -> str:
        steps = ["set --"]
        for path in map(shlex.quote, launch.hidden):
            folder, file = f'set -- "$@" --tmpfs {path}', f'set -- "$@" --ro-bind /dev/null {path}'
            steps.append(f"if [ -d {path} ]; then {folder}; elif [ -e {path} ]; then {file}; fi")
        options = "--ro-bind / / --dev /dev --cap-drop ALL --die-with-parent --setenv TMPDIR /dev/shm"
        shell = f'{shlex.quote(self.program)} {options} "$@" {shlex.quote(self.shell)}'
        return f"({'; '.join(steps)}; {unlisted(shell, launch.command)})"


async def run_script(
    host: Host,
    script: str,
    *,
    seconds: float,
    keep: int = 64_000,
    sink: Callable[[bytes], None] | None = None,
    env: Mapping[str, str] | None = None,
) -> Outcome:
    """The script goes by stdin, which keeps the launcher's text out of `ps`."""
    stdin = f"exec </dev/null\nexport PERL_BADLANG=0\n{script}".encode(errors="surrogateescape")
    return await host.run('eval "$(cat)"', seconds=seconds, stdin=stdin, keep=keep, sink=sink, env=env)


def inline(interpreter: str, source: str) -> str:
    flags = ["-e"] if interpreter.endswith("perl") else ["-I", "-S", "-c"]
    return shlex.join([interpreter, *flags, source])
