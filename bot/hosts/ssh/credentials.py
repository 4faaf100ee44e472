"""Logging in with keys from files and from the agent. Never with a password."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import paramiko
from paramiko.pkey import PublicBlob

from bot.domain.problem import Problem
from bot.hosts.ssh.keys import Agent, certifies, private_key, public_key
from bot.hosts.ssh.known_hosts import key_type
from bot.hosts.ssh.route import Hop

Signer = Callable[[bytes, str], paramiko.Message | bytes]


class CutOff(Exception):
    """The server hung up while there were keys left to offer."""


class _Offer(paramiko.PKey):
    """A key or a certificate, with whatever signs for it."""

    def __init__(self, public: bytes, sign: Signer) -> None:
        self.public_blob = PublicBlob(key_type(public), public)
        vars(self)["sign_ssh_data"] = sign


def authenticate(
    transport: paramiko.Transport, hop: Hop, host: str, offered: set[bytes], allow: Callable[[float], None]
) -> None:
    """Nothing in `offered` is offered again, since a server gives up after a few wrong keys."""
    unusable: list[Problem] = []
    wanted: list[str] = []
    with closing(Agent(hop.agent, allow)) as agent:
        for public, sign in _offers(hop, agent, unusable):
            if public in offered:
                continue
            if not transport.is_active():
                raise CutOff
            offered.add(public)
            try:
                wanted = transport.auth_publickey(hop.user, _Offer(public, sign))  # not empty when one is not enough
            except paramiko.BadAuthenticationType as error:
                wanted = error.allowed_types
            except (paramiko.SSHException, OSError, EOFError):
                continue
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
    if len(offered) == 1 and not transport.is_active():  # after more keys, it is the server that gives up
        raise EOFError("the connection closed while logging in")
    if agent.refused:
        raise Problem("hosts.agent_refused", host=host)
    if unusable:
        raise unusable[0]
    if hop.token:
        raise Problem("hosts.key_needs_agent", path=hop.token)
    if {"password", "keyboard-interactive"} & set(wanted):
        raise Problem("hosts.password_wanted", host=host, user=hop.user)
    raise Problem("hosts.key_refused", host=host, user=hop.user)


def _offers(hop: Hop, agent: Agent, unusable: list[Problem]) -> Iterator[tuple[bytes, Signer]]:
    """Files, the agent's keys that the config names, then its others. Each comes after its certificates."""
    stems = [str(path).removesuffix(".pub").removesuffix("-cert") for path in hop.key_files]
    certificates = [public_key(path) for path in (*hop.certificates, *(Path(f"{stem}-cert.pub") for stem in stems))]

    def forms(key: bytes, sign: Signer) -> list[tuple[bytes, Signer]]:
        return [*((each, sign) for each in certificates if certifies(each, key)), (key, sign)]

    named = set(certificates)
    failures: list[tuple[set[bytes], Problem]] = []
    for path, stem in zip(hop.key_files, stems, strict=True):
        named |= (halves := {public_key(path), public_key(Path(f"{stem}.pub"))})
        if path.exists() or (hop.key_required and path == hop.key_files[0]):
            try:
                key = private_key(Path(stem) if path.name.endswith("-cert.pub") else path, hop.passphrase)
            except Problem as problem:
                failures.append((halves, problem))
                continue
            named.add(key.asbytes())
            yield from forms(key.asbytes(), key.sign_ssh_data)
    held = agent.keys() if hop.agent else []
    unusable += [problem for halves, problem in failures if halves.isdisjoint(held)]
    first = [each for each in held if each in named or any(certifies(each, key) for key in named)]
    first += [key for key in held if any(certifies(each, key) for each in certificates)]
    for public in first if hop.only_these_keys and not hop.token else first + held:
        yield from forms(public, partial(agent.sign, public))
