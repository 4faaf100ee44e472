"""Keys and certificates, from files and from the agent. A public one is its bytes on the wire."""

import base64
import io
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from paramiko import Message

from bot.domain.problem import Problem
from bot.hosts.ssh.known_hosts import key_type

CERTIFICATE = "-cert-v01@openssh.com"
_LIST, _LISTED, _SIGN, _SIGNED = b"\x0b", b"\x0c", b"\x0d", b"\x0e"
_RSA_FLAGS = {"rsa-sha2-256": 2, "rsa-sha2-512": 4}
_LIST_SECONDS, _CONFIRM_SECONDS = 5, 60


def private_key(path: Path, passphrase: str) -> paramiko.PKey:
    """paramiko's own loader knows no PKCS#8, and glues any certificate beside a key to it."""
    try:
        data = path.read_bytes()
        is_openssh = b"BEGIN OPENSSH" in data
        load = serialization.load_ssh_private_key if is_openssh else serialization.load_pem_private_key
        try:
            key = load(data, None)
        except TypeError:  # cryptography's word for "encrypted"
            try:
                key = load(data, passphrase.encode() or None)
            except UnsupportedAlgorithm:
                raise
            except Exception:  # each cipher fails in its own way
                raise Problem("hosts.key_locked", path=str(path)) from None
    except UnsupportedAlgorithm:  # a security key, or a cipher that only OpenSSH has
        raise Problem("hosts.key_needs_agent", path=str(path)) from None
    except (OSError, ValueError):
        raise Problem("hosts.key_unusable", path=str(path)) from None
    match key:
        case rsa.RSAPrivateKey():
            return paramiko.RSAKey(key=key)
        case ec.EllipticCurvePrivateKey() if key.curve.name in ("secp256r1", "secp384r1", "secp521r1"):
            return paramiko.ECDSAKey(vals=(key, key.public_key()))
        case ed25519.Ed25519PrivateKey():
            form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
            return paramiko.Ed25519Key(file_obj=io.StringIO(key.private_bytes(*form).decode()))
    raise Problem("hosts.key_unusable", path=str(path))


def public_key(path: Path) -> bytes:
    """From a `.pub` file, or from the part of an OpenSSH private key that no passphrase locks. Else empty."""
    with suppress(OSError, ValueError, IndexError):
        text = path.read_text()
        if "PRIVATE KEY-----" not in text:
            return base64.b64decode(text.split()[1])
        body = Message(base64.b64decode(text.split("-----")[2]))
        if body.get_bytes(15) == b"openssh-key-v1\0":
            _cipher, _derivation, _salt, _count = (
                body.get_binary(),
                body.get_binary(),
                body.get_binary(),
                body.get_int(),
            )
            return body.get_binary()
    return b""


def certifies(certificate: bytes, key: bytes) -> bool:
    """A certificate starts with its type and a nonce, and goes on as its key does."""
    ours, theirs = Message(certificate), Message(key)
    kind, _nonce, _ = ours.get_binary(), ours.get_binary(), theirs.get_binary()
    fields = theirs.get_remainder()
    return kind.endswith(CERTIFICATE.encode()) and bool(fields) and ours.get_remainder().startswith(fields)


class Agent:
    """paramiko's own knows only $SSH_AUTH_SOCK, waits for ever, and signs with the wrong key for a certificate."""

    def __init__(self, path: str, allow: Callable[[float], None]) -> None:
        self._path, self._allow = path, allow
        self._socket = socket.socket(socket.AF_UNIX)
        self.refused = False

    def keys(self) -> list[bytes]:
        try:
            self._socket.settimeout(_LIST_SECONDS)
            self._socket.connect(self._path)
        except OSError:
            return []
        answer, found = self._ask(_LIST, _LISTED, _LIST_SECONDS), []
        for _ in range(min(answer.get_int(), 1024)):
            key, _comment = answer.get_binary(), answer.get_binary()
            found.append(key)
        return [key for key in found if key_type(key)]

    def sign(self, key: bytes, data: bytes, algorithm: str) -> bytes:
        """Empty if the agent won't, which the server takes for one more wrong key."""
        request = Message().add_string(key).add_string(data)
        request.add_int(_RSA_FLAGS.get(algorithm.removesuffix(CERTIFICATE), 0))
        signature = self._ask(_SIGN + request.asbytes(), _SIGNED, _CONFIRM_SECONDS).get_binary()
        self.refused |= not signature
        return signature

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes a thread that waits for a signature
        self._socket.close()

    def _ask(self, request: bytes, expected: bytes, seconds: float) -> Message:
        self._allow(seconds)  # the wait for a person's finger is not the server's time
        try:
            self._socket.settimeout(seconds)
            self._socket.sendall(len(request).to_bytes(4) + request)
            with self._socket.makefile("rb") as stream:
                answer = stream.read(min(int.from_bytes(stream.read(4)), 2**20))
        except OSError:
            self.close()  # a late answer would pass for the next one
            answer = b""
        self._allow(0)
        return Message(answer[1:] if answer[:1] == expected else b"")
