"""From a host's name to the logins that reach it: the config first, then ssh_config, then OpenSSH's defaults."""

import os
import re
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bot.config.schema import Config, HostConfig
from bot.domain.problem import Problem
from bot.hosts.ssh.openssh import options_for
from bot.hosts.ssh.user_config import local_user

_DEFAULT_KEYS = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa", "~/.ssh/id_ed25519_sk", "~/.ssh/id_ecdsa_sk"]
_JUMP = re.compile(r"(?:ssh://)?(?:(?P<user>.+)@)?(?P<address>\[[^]]+]|[^:@\s]+)(?::(?P<port>\d{1,5}))?")
_MOST_JUMPS = 8


@dataclass(frozen=True)
class Hop:
    address: str
    port: int
    user: str
    key_name: str  # what known_hosts calls it
    known_hosts: tuple[Path, ...]
    key_files: tuple[Path, ...]
    certificates: tuple[Path, ...]
    token: str  # a smart card's PKCS#11 library, or empty
    key_required: bool  # the config names the key, so its absence is a mistake
    only_these_keys: bool
    agent: str  # a socket's path, or empty
    proxy_command: str
    source: str  # the address to connect from, or empty
    passphrase: str = field(repr=False)

    @property
    def place(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


def route_to(name: str, config: Config) -> list[Hop]:
    """Jump hosts in order, then the host itself."""
    return _route(name, config.hosts[name], config, depth=0)


def _route(name: str, host: HostConfig, config: Config, depth: int, direct: bool = False) -> list[Hop]:
    if depth > _MOST_JUMPS:
        raise Problem("hosts.bad_jump", jump=name)
    if host.ssh_config and not host.ssh_config.is_file():
        raise Problem("hosts.missing", path=str(host.ssh_config))
    hop, jump = _hop(name, host, config)
    jumps = [] if direct or jump.lower() in ("", "none") else [part.strip() for part in jump.split(",")]
    route: list[Hop] = []
    for each in jumps:
        route += _route(each, config.hosts.get(each) or _jump_host(each, host), config, depth + 1, bool(route))
    return [*route, hop]


def _jump_host(text: str, target: HostConfig) -> HostConfig:
    if not (found := _JUMP.fullmatch(text)) or not 0 < int(found["port"] or 22) < 65536:
        raise Problem("hosts.bad_jump", jump=text)
    # It borrows the target's key, passphrase and files: there is nowhere else in the config to give them.
    port = int(found["port"]) if found["port"] else None
    return target.model_copy(update={**found.groupdict(), "port": port, "jump": None})


def _hop(name: str, host: HostConfig, config: Config) -> tuple[Hop, str]:
    alias = (host.address or name).strip().strip("[]")
    options = options_for(alias, host, config)

    def option(keyword: str, default: str = "") -> str:
        return options.get(keyword, [default])[0]

    if not re.fullmatch(r"\d{1,5}", port := str(host.port or option("port", "22"))) or int(port) > 65535:
        raise Problem("hosts.file_failed", path=str(host.ssh_config or "~/.ssh/config"), reason=f"Port {port}")
    proxy = "" if option("proxycommand") == "none" or host.jump else option("proxycommand")
    if proxy and option("proxyusefdpass").lower() == "yes":
        raise Problem("hosts.passed_socket", host=name)
    address, user = option("hostname", alias).replace("%h", alias), option("user", local_user())
    expand = _expander(h=address, p=port, r=user, n=alias, k=option("hostkeyalias", alias))

    def paths(words: list[str]) -> list[Path]:
        return [Path(os.path.expanduser(expand(word))) for word in words if word != "none"]  # noqa: PTH111

    keys = paths(options.get("identityfile", [] if host.key_file else _DEFAULT_KEYS))
    known = paths(options.get("userknownhostsfile", ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"]))
    known += paths(options.get("globalknownhostsfile", ["/etc/ssh/ssh_known_hosts"]))
    agent = option("identityagent", "SSH_AUTH_SOCK").replace("SSH_AUTH_SOCK", "$SSH_AUTH_SOCK").replace("$$", "$")
    agent = os.environ.get(agent[1:], "") if re.fullmatch(r"\$\w+", agent) else "".join(map(str, paths([agent])))
    hop = Hop(
        address=address,
        port=int(port),
        user=user,
        key_name=option("hostkeyalias", address if port == "22" else f"[{address}]:{port}").lower(),
        known_hosts=(host.known_hosts,) if host.known_hosts else tuple(known),
        key_files=tuple(dict.fromkeys([host.key_file, *keys] if host.key_file else keys)),
        certificates=tuple(paths(options.get("certificatefile", []))),
        token="".join(map(str, paths(options.get("pkcs11provider", [])))),
        key_required=bool(host.key_file),
        only_these_keys=option("identitiesonly").lower() == "yes",
        agent=agent,
        proxy_command=expand(proxy),
        source=option("bindaddress"),
        passphrase=host.passphrase,
    )
    return hop, host.jump or expand(option("proxyjump"))


def _expander(**tokens: str) -> Callable[[str], str]:
    def value(found: re.Match[str]) -> str:
        if found[2]:
            return os.environ.get(found[2], found[0])
        machine = socket.gethostname()
        local = {"u": local_user(), "i": str(os.getuid()), "d": str(Path.home()), "l": machine}
        return {**tokens, **local, "L": machine.partition(".")[0], "%": "%"}.get(found[1], found[0])

    return lambda text: re.sub(r"%(.)|\$\{(\w+)}", value, text)
