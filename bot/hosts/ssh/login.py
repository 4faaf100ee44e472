"""One verified, authenticated connection, through any jump hosts. Everything here blocks."""

import logging
import math
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import paramiko
from paramiko.kex_curve25519 import KexCurve25519

from bot.domain.problem import Problem
from bot.hosts.host import UnknownHostKey
from bot.hosts.ssh.credentials import CutOff, authenticate
from bot.hosts.ssh.keys import CERTIFICATE
from bot.hosts.ssh.known_hosts import KnownKeys, fingerprint, key_type, public_line
from bot.hosts.ssh.route import Hop

FAILURES = (paramiko.SSHException, OSError, EOFError)

# By the word in paramiko's complaint: the server's setting, and a value that we speak.
_WAYS_OUT = {
    "kex": ("KexAlgorithms", "curve25519-sha256"),
    "ciphers": ("Ciphers", "aes256-gcm@openssh.com"),
    "macs": ("MACs", "hmac-sha2-256-etm@openssh.com"),
    "host key": ("HostKeyAlgorithms", "rsa-sha2-512"),
}


class Login:
    def __init__(self, host: str, pinned: Path, seconds: float) -> None:
        self._host, self._pinned, self._seconds = host, pinned, seconds
        self._transports: list[paramiko.Transport] = []
        self._closers: list[Callable[[], object]] = []
        self._closed, self._expired = threading.Event(), False
        self.seems_local = False

    @property
    def alive(self) -> bool:
        return not self._closed.is_set() and all(transport.is_active() for transport in self._transports)

    def open(self, route: list[Hop], env: dict[str, str]) -> None:
        for hop in route:
            try:
                self._reach(hop, env)
            except BaseException as error:
                self.close()
                if self._expired or isinstance(error, TimeoutError):
                    raise Problem("hosts.no_answer", host=self._host, address=hop.place) from None
                for word, (setting, value) in _WAYS_OUT.items():
                    if isinstance(error, paramiko.ssh_exception.IncompatiblePeer) and word in str(error):
                        raise Problem("hosts.no_algorithm", address=hop.place, setting=setting, value=value) from None
                if isinstance(error, (*FAILURES, UnicodeError)):
                    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
                    raise Problem("hosts.unreachable", host=self._host, address=hop.place, reason=reason) from None
                raise
        threading.Thread(target=self._watch, name=f"ssh-watch-{self._host}", daemon=True).start()

    def channel(self, start: Callable[[paramiko.Channel], None]) -> paramiko.Channel | None:
        """A started session, or None if this connection is full or has just proved dead."""
        try:
            with self._within(self._seconds):
                channel = self._transports[-1].open_session(timeout=self._seconds + 1)
                try:
                    start(channel)
                except paramiko.SSHException:
                    channel.close()
                    if self.alive:
                        raise ConnectionRefusedError from None
                    raise
                return channel
        except ConnectionRefusedError:
            raise
        except FAILURES:
            return None

    def close(self) -> None:
        self._closed.set()
        for close in self._closers[:]:  # the socket first, so that nothing can wait on it
            with suppress(*FAILURES):
                close()

    def close_soon(self) -> None:
        """Does not block: it is no longer `alive`, and `_watch` does the rest."""
        self._closed.set()

    def _reach(self, hop: Hop, env: dict[str, str]) -> None:
        """`ssh` offers the agent's keys before those in files, so what it reaches may take us a second connection."""
        offered: set[bytes] = set()
        for _ in range(2):
            with self._within(self._seconds) as allow:
                transport = self._greet(hop, self._dial(hop, env))
                with suppress(CutOff):
                    return authenticate(transport, hop, self._host, offered, allow)
            self._transports.pop()
        raise Problem("hosts.too_many_keys", host=self._host, user=hop.user)

    def _dial(self, hop: Hop, env: dict[str, str]) -> socket.socket | paramiko.Channel:
        if self._transports:
            self.seems_local = False
            return self._transports[-1].open_channel("direct-tcpip", (hop.address, hop.port), ("127.0.0.1", 0))
        if hop.proxy_command:
            line, theirs = socket.socketpair()
            with theirs:
                command = ["/bin/sh", "-c", f"exec {hop.proxy_command}"]
                ends = theirs.fileno()
                proxy = subprocess.Popen(command, stdin=ends, stdout=ends, stderr=subprocess.DEVNULL, env=env)
            self._closers += [proxy.kill, proxy.wait]
        else:
            source = (hop.source, 0) if hop.source else None
            line = socket.create_connection((hop.address, hop.port), self._seconds, source)
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            peer = line.getpeername()[0]
            self.seems_local = peer == line.getsockname()[0] or peer.startswith("127.")
        self._closers += [lambda: line.shutdown(socket.SHUT_RDWR), line.close]
        return line

    def _greet(self, hop: Hop, line: socket.socket | paramiko.Channel) -> paramiko.Transport:
        known = KnownKeys(hop.key_name, [*hop.known_hosts, self._pinned])
        transport = paramiko.Transport(line)
        # paramiko can deadlock when it starts a key exchange in mid-transfer. The server still starts its own.
        transport.packetizer.REKEY_BYTES = transport.packetizer.REKEY_PACKETS = 2**40
        self._transports.append(transport)
        self._closers.append(transport.close)
        if self._closed.is_set():
            raise TimeoutError
        # paramiko logs a traceback for each failure that it also raises.
        logging.getLogger(f"{__name__}.wire").setLevel(logging.CRITICAL)
        transport.set_log_channel(f"{__name__}.wire")
        transport.banner_timeout = transport.handshake_timeout = self._seconds + 5
        transport.auth_timeout = math.inf  # `_within` keeps the time, and makes room for the agent
        options = transport.get_security_options()
        # paramiko knows this exchange only by the name that it had before RFC 8731.
        exchanges = transport._kex_info  # type: ignore[attr-defined]
        vars(transport)["_kex_info"] = {"curve25519-sha256": KexCurve25519} | exchanges
        options.kex = list(dict.fromkeys([*options.kex, "curve25519-sha256"]))
        options.key_types = _known_types_first(list(options.key_types), known)
        transport.start_client()
        self._verify(transport.get_remote_server_key(), hop, known)
        return transport

    def _verify(self, presented: paramiko.PKey, hop: Hop, known: KnownKeys) -> None:
        key = presented.asbytes()
        match known.judge(key, presented.public_blob.key_blob if presented.public_blob else None):
            case "revoked":
                raise Problem("hosts.revoked_key", host=self._host, fingerprint=fingerprint(key))
            case "changed":
                place = next(iter(known.keys.values()))
                raise Problem("hosts.changed_key", host=self._host, fingerprint=fingerprint(key), place=place)
            case "unknown":
                raise UnknownHostKey(self._host, fingerprint(key), hop.place, f"{hop.key_name} {public_line(key)}")
        for path in Path("/etc/ssh").glob("ssh_host_*.pub"):
            with suppress(OSError, ValueError):
                self.seems_local |= public_line(key) in path.read_text()

    def _watch(self) -> None:
        """paramiko's keepalive never waits for the answer, so it would not notice a peer that went silent."""
        while not self._closed.wait(self._seconds) and self.alive:
            with suppress(*FAILURES), self._within(2 * self._seconds):
                self._transports[-1].global_request("keepalive@openssh.com", wait=True)
        self.close()

    @contextmanager
    def _within(self, seconds: float) -> Iterator[Callable[[float], None]]:
        """Closing the connection is the one thing that wakes every kind of wait in paramiko.

        The block gets a way to start the clock again, with extra seconds.
        """
        timers: list[threading.Timer] = []

        def expire() -> None:
            self._expired = True
            self.close()

        def allow(extra: float) -> None:
            for timer in timers:
                timer.cancel()
            timers.append(threading.Timer(seconds + extra, expire))
            timers[-1].daemon = True
            timers[-1].start()

        allow(0)
        try:
            yield allow
        finally:
            timers[-1].cancel()


def _known_types_first(types: list[str], known: KnownKeys) -> list[str]:
    """A server has several keys, and shows the first kind that we ask for."""
    have = {key_type(key) for key in known.keys}
    ordered = sorted(types, key=lambda name: ("ssh-rsa" if name.startswith("rsa-") else name) not in have)
    return [name + CERTIFICATE for name in ordered if known.authorities] + ordered
