"""Logging in with keys from files and from the agent. Never with a password."""

import base64
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import paramiko
from paramiko.agent import AgentSSH

from bot.domain.problem import Problem
from bot.hosts.ssh.route import Hop


def authenticate(transport: paramiko.Transport, hop: Hop, host: str) -> None:
    unusable: list[Problem] = []
    wanted: list[str] = []
    with ExitStack() as stack:
        for key in _keys(hop, unusable, stack):
            try:
                wanted = transport.auth_publickey(hop.user, key)  # not empty when one key is not enough
            except paramiko.BadAuthenticationType as error:
                wanted = error.allowed_types
            except paramiko.SSHException:
                if transport.is_active():
                    continue
                break
            if transport.is_authenticated():
                return
            if "publickey" not in wanted:
                raise Problem("hosts.password_wanted", host=host, user=hop.user)
    with suppress(paramiko.SSHException, EOFError):
        try:
            transport.auth_none(hop.user)  # the refusal lists the methods; some servers let a known network in
        except paramiko.BadAuthenticationType as error:
            wanted = error.allowed_types
    if transport.is_authenticated():
        return
    if unusable:
        raise unusable[0]
    if {"password", "keyboard-interactive"} & set(wanted):
        raise Problem("hosts.password_wanted", host=host, user=hop.user)
    raise Problem("hosts.key_refused", host=host, user=hop.user)


def _keys(hop: Hop, unusable: list[Problem], stack: ExitStack) -> Iterator[paramiko.PKey]:
    for path in hop.key_files:
        if path.exists() or (hop.key_required and path == hop.key_files[0]):
            try:
                yield _load(path, hop.passphrase)
            except Problem as problem:
                unusable.append(problem)
    if not hop.agent:
        return
    try:
        offered = stack.enter_context(closing(_Agent(hop.agent))).get_keys()
    except (OSError, paramiko.SSHException):
        return
    named = {_public_half(path) for path in hop.key_files}
    # The named ones first: a server gives up after a few wrong keys.
    yield from (key for key in offered if key.asbytes() in named)
    if not hop.only_these_keys:
        yield from (key for key in offered if key.asbytes() not in named)


def _load(path: Path, passphrase: str) -> paramiko.PKey:
    try:
        try:
            return paramiko.PKey.from_path(path)
        except (TypeError, paramiko.PasswordRequiredException):  # cryptography's word for "encrypted"
            with suppress(TypeError, ValueError, paramiko.SSHException):
                return paramiko.PKey.from_path(path, passphrase.encode() or None)  # type: ignore[arg-type]
            raise Problem("hosts.key_locked", path=str(path)) from None
    except Problem:
        raise
    except Exception:  # each key format fails in its own way
        raise Problem("hosts.key_unusable", path=str(path)) from None


def _public_half(path: Path) -> bytes:
    with suppress(OSError, ValueError, IndexError):
        return base64.b64decode(Path(f"{str(path).removesuffix('.pub')}.pub").read_text().split()[1])
    return b""


class _Agent(AgentSSH):
    """paramiko's own knows only $SSH_AUTH_SOCK, and waits for ever."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.settimeout(10)
            self._socket.connect(path)
            self._connect(self._socket)  # type: ignore[attr-defined]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._socket.close()
