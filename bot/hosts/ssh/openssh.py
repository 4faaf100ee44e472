"""What ssh_config says of a host, in the words of `ssh -G`. It blocks.

A process costs milliseconds and a fleet has hundreds of hosts, so `ssh` is asked only about a host that the files may
speak of, and only once for hosts that they treat alike.
"""

import os
import pwd
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE

from bot.config.schema import Config, HostConfig
from bot.domain.problem import Problem
from bot.hosts.commands import scrubbed_environment
from bot.hosts.ssh.user_config import BROKEN, Options, Statement, UserConfig, matches, read

_SYSTEM = "/etc/ssh/ssh_config"
_FRESH_SECONDS = 10  # for an answer that rests on a command, the network or DNS
_PLAIN = re.compile(r"(?!-)[^\s\0'`\"$\\;&<>|(){}*?!#~]+")  # `Match exec` hands names to a shell, unquoted


def options_for(alias: str, host: HostConfig, config: Config) -> Options:
    home = os.path.expanduser("~")  # noqa: PTH111
    file = str(host.ssh_config or f"{home}/.ssh/config")
    ssh = _installed(os.environ.get("PATH"))
    names = [alias, host.user.replace("\\", "")] if host.user else [alias]  # DOMAIN\user is a name too
    beside = (file, os.path.dirname(file))  # noqa: PTH120
    # `ssh` would look for a relative `Include` in ~/.ssh alone, and silently find nothing.
    includes_more = host.ssh_config and read(beside).paths.keys() - read((file, f"{home}/.ssh")).paths.keys()
    if not ssh or includes_more or not all(map(_PLAIN.fullmatch, names)):
        return read(beside).options_for(alias, host.user)
    # `ssh` finds the account's file without $HOME, and leaves out the system's when it is given one.
    usual = not host.ssh_config and home == _account_home()
    files = read((file, f"{home}/.ssh"), *[(_SYSTEM, "/etc/ssh")] * usual)
    said = tuple(files.statements(lambda line: _may_apply(line, alias)))
    if not said:
        return {"user": [host.user]} if host.user else {}
    alike = alias == alias.lower() and not any(map(_is_personal, said))
    question = (said if alike else alias, host.user, host.port)
    expires, answer = files.answers.get(question, (0, {}))
    if expires <= time.monotonic():
        command = [ssh, "-G", "-T", *([] if usual else ["-F", file])]
        command += ["-l", host.user] if host.user else []
        command += ["-p", str(host.port)] if host.port else []
        answer = _ask([*command, "--", alias], file, files, config)
        if answer.get("hostname") == [alias.lower()] or alike:
            answer.pop("hostname", None)
        lasts = _FRESH_SECONDS if files.changeable and not alike else float("inf")
        files.answers[question] = time.monotonic() + lasts, answer
    return answer


def named_keys(file: Path | None) -> list[Path]:
    """Under any condition, since `Match exec` may choose another key tomorrow."""
    folder = Path.home() / ".ssh"
    lines = read((str(file or folder / "config"), str(folder))).statements(lambda _: True)
    return [Path(os.path.expanduser(words[0])) for keyword, words in lines if keyword == "identityfile"]  # noqa: PTH111


def _may_apply(line: Statement, alias: str) -> bool:
    """False only where it surely doesn't, unless another line renames the host. Then `ssh` is asked anyway."""
    keyword, words = line
    if keyword == "host":  # the pass that `Match final` asks for sees the name in lower case
        return any(matches(name, words, exact_case=True) for name in {alias, alias.lower()})
    return words[0].lower() not in ("host", "originalhost") or matches(alias, "".join(words[1:2]).split(","))


def _is_personal(line: Statement) -> bool:
    keyword, words = line
    if keyword in ("proxycommand", "identityfile", "certificatefile"):  # `ssh -G` leaves their tokens to us
        return False
    return keyword in ("hostname", "canonicalizehostname", "match", "include", BROKEN) or "%" in "".join(words)


def _ask(command: list[str], file: str, files: UserConfig, config: Config) -> Options:
    if files.runs_commands:
        _require_owners_own(files, config)
    env = scrubbed_environment(config) if files.runs_commands else None
    try:
        ssh = subprocess.Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, env=env, start_new_session=True)
    except OSError as error:
        raise Problem("hosts.file_failed", path=command[0], reason=error.strerror) from None
    with ssh:
        try:
            output, complaint = ssh.communicate(timeout=config.limits.connect_seconds)
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(ssh.pid, signal.SIGKILL)
            raise Problem("hosts.slow_ssh_config", path=file) from None
    if ssh.returncode:
        reason = "; ".join(complaint.decode(errors="replace").splitlines())[:400]
        raise Problem("hosts.file_failed", path=file, reason=reason or f"ssh -G: {ssh.returncode}")
    return _parsed(os.fsdecode(output))


def _require_owners_own(files: UserConfig, config: Config) -> None:
    """Planning runs `Match exec` before anyone approves, so neither another account nor the model may write it."""
    for path in map(Path, files.paths):
        with suppress(OSError):  # what we can't reach, `ssh` can't read
            found, workspace = path.stat(), config.workspace.resolve()
            in_workspace = any(each.resolve().is_relative_to(workspace) for each in (path, path.parent))
            if found.st_uid not in (0, os.geteuid()) or found.st_mode & 0o022 or in_workspace:
                raise Problem("hosts.unsafe_ssh_config", path=str(path))


def _parsed(output: str) -> Options:
    options: Options = {}
    for line in output.splitlines():
        keyword, _, value = line.partition(" ")
        # Paths come unquoted, so a space parts two only where the next one begins.
        values = re.split(r" (?=[/~])", value) if keyword.endswith("knownhostsfile") else [value]
        options.setdefault(keyword, []).extend(values)
    # Its defaults give way to ours, which follow $HOME and yield to `key_file`.
    if {"~/.ssh/id_rsa", "~/.ssh/id_ecdsa_sk", "~/.ssh/id_ed25519_sk"} <= set(options.get("identityfile", [])):
        del options["identityfile"]
    if options.get("userknownhostsfile") == [f"{_account_home()}/.ssh/known_hosts{end}" for end in ("", "2")]:
        del options["userknownhostsfile"]
    return options


@cache
def _installed(path: str | None) -> str | None:
    """`ssh` refuses to start under an id with no name, as in some containers."""
    return shutil.which("ssh", path=path) if _account_home() else None


@cache
def _account_home() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_dir
    return ""
