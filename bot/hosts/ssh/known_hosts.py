"""Judging a host key by known_hosts files. paramiko's reader knows neither wildcards nor markers."""

import base64
import fcntl
import hashlib
import hmac
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from bot.domain.problem import Problem
from bot.domain.text import decode_text
from bot.hosts.ssh.user_config import matches


def fingerprint(key: bytes) -> str:
    return "SHA256:" + base64.b64encode(hashlib.sha256(key).digest()).decode().rstrip("=")


def key_type(key: bytes) -> str:
    return key[4 : 4 + int.from_bytes(key[:4])].decode(errors="replace")


def public_line(key: bytes) -> str:
    return f"{key_type(key)} {base64.b64encode(key).decode()}"


def pin(file: Path, entry: str) -> None:
    with locked(file), os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "r+b") as known:
        known.write((b"\n" if known.read()[-1:] not in b"\n" else b"") + entry.encode() + b"\n")
        known.flush()
        os.fsync(known.fileno())


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """A line that is added while the file is being replaced would be lost."""
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with file.with_name(f"{file.name}.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise Problem("hosts.file_failed", path=str(file), reason=error.strerror) from None


class KnownKeys:
    """What the files say of one host."""

    def __init__(self, name: str, files: Iterable[Path]) -> None:
        self._name = name
        self.keys: dict[bytes, str] = {}  # with the file and line of each
        self.authorities: set[bytes] = set()
        self._revoked: set[bytes] = set()
        for file in files:
            for number, line in enumerate(lines_of(file), 1):
                with suppress(ValueError):  # OpenSSH passes over a broken line too
                    self._take(line.split(), f"{file}:{number}")

    def judge(self, key: bytes, certificate: bytes | None) -> Literal["trusted", "revoked", "changed", "unknown"]:
        authority = self._signer(certificate) if certificate else None
        if self._revoked & {key, certificate, authority}:
            return "revoked"
        if key in self.keys or authority in self.authorities:
            return "trusted"
        return "changed" if self.keys else "unknown"

    def _take(self, words: list[str], place: str) -> None:
        marker = words.pop(0) if words and words[0].startswith("@") else ""
        names, _, encoded, *_ = words
        if names.startswith("#"):
            return
        if marker == "@revoked":  # a stolen key is stolen under every name
            self._revoked.add(base64.b64decode(encoded))
        elif marker == "@cert-authority" and self._is_named(names):
            self.authorities.add(base64.b64decode(encoded))
        elif not marker and self._is_named(names):
            self.keys[base64.b64decode(encoded)] = place

    def _is_named(self, names: str) -> bool:
        if not names.startswith("|1|"):
            return matches(self._name, names.split(","))
        salt, digest = map(base64.b64decode, names[3:].split("|"))
        return hmac.digest(salt, self._name.encode(), "sha1") == digest

    def _signer(self, blob: bytes) -> bytes | None:
        """The key that signed a certificate, if that is a valid one for this host."""
        from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
        from cryptography.hazmat.primitives import serialization as keys

        try:
            found = keys.load_ssh_public_identity(public_line(blob).encode())
            if not isinstance(found, keys.SSHCertificate):
                return None
            found.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return None
        host = self._name[1:].rpartition("]")[0] if self._name.startswith("[") else self._name
        valid = (
            found.type == keys.SSHCertificateType.HOST
            and found.valid_after <= time.time() < found.valid_before
            and not found.critical_options
            and (not found.valid_principals or host.encode() in found.valid_principals)
        )
        signer = found.signature_key().public_bytes(keys.Encoding.OpenSSH, keys.PublicFormat.OpenSSH)
        return base64.b64decode(signer.split()[1]) if valid else None


def lines_of(file: Path) -> list[str]:
    try:
        return decode_text(file.read_bytes(), "replace").splitlines()
    except FileNotFoundError:
        return []
    except OSError as error:  # going on without it could pass a changed key off as a new one
        raise Problem("hosts.file_failed", path=str(file), reason=error.strerror) from None
