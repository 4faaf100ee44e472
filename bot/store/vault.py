"""Copies of files in `state_dir`, kept in Postgres for workers that have another. On SQLite all share the folder.

They may be secret, so they are encrypted with a key that the database alone does not give away. That key is stored
once under each platform's tokens, which every worker's config has, and once under a file in each `state_dir`, which
outlasts a change of tokens.
"""

import hashlib
import math
import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from sqlalchemy import Column, Double, Integer, LargeBinary, Table, Text, select

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.store import locks
from bot.store.database import Database
from bot.store.drafts import read_or_create, replacing
from bot.store.schema import Tx, metadata

vault = Table(
    "vault",
    metadata,
    Column("name", Text, primary_key=True),  # the file's path in `state_dir`
    Column("key", Text, primary_key=True),
    Column("part", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
    Column("stored_at", Double, nullable=False),
)

keys = Table(
    "vault_keys",
    metadata,
    Column("opener", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

PART_BYTES = 1 << 17
_NONCE_BYTES = 12


def enrol(tx: Tx, config: Config) -> dict[str, bytes]:
    """Store the keys that this worker can open under all of its secrets. If it can open none, it makes one."""
    locks.name(tx, keys.name)
    _own_secret.cache_clear()  # the keys must go under what the file says now
    opened = _open_keys(tx, config) or {secrets.token_hex(8): secrets.token_bytes(32)}
    for opener, secret in _openers(config).items():
        tx.execute(keys.delete().where(keys.c.opener == opener, keys.c.key.in_(opened)))
        rows = [{"opener": opener, "key": id, "data": _encrypt(secret, key, id)} for id, key in opened.items()]
        tx.execute(keys.insert(), rows)
    return opened


def put(tx: Tx, config: Config, name: str) -> None:
    """Store the file, unless it is there already. Either way it counts as new."""
    opened = _open_keys(tx, config) or enrol(tx, config)
    locks.name(tx, name)
    renew = vault.update().where(vault.c.name == name, vault.c.key.in_(opened))
    if tx.execute(renew.values(stored_at=time.time())).rowcount:
        return
    id, file = min(opened), config.state_dir / name
    insert = vault.insert().values(name=name, key=id, stored_at=time.time())
    try:
        with file.open("rb") as stream:
            for part in range(file.stat().st_size // PART_BYTES + 1):
                data = _encrypt(opened[id], stream.read(PART_BYTES), f"{name} {part}")
                tx.execute(insert, {"part": part, "data": data})
    except OSError as error:
        raise Problem("hosts.file_failed", path=str(file), reason=error.strerror) from None


def fetch(tx: Tx, config: Config, name: str) -> None:
    """Write the file into this worker's `state_dir`, if there is a copy that it can open."""
    if (parts := read(tx, config, name)) is not None:
        (file := config.state_dir / name).parent.mkdir(mode=0o700, exist_ok=True)
        with suppress(ValueError), replacing(file) as stream:  # a damaged copy is as good as none
            stream.writelines(parts)


def read(tx: Tx, config: Config, name: str) -> Iterator[bytes] | None:
    """The parts raise ValueError if they are damaged."""
    opened = _open_keys(tx, config)
    query = select(vault.c.key, vault.c.part).where(vault.c.name == name, vault.c.key.in_(opened))
    if not (rows := tx.execute(query.order_by(vault.c.key, vault.c.part)).all()):
        return None

    def part(id: str, number: int) -> bytes:
        data = tx.scalar(select(vault.c.data).filter_by(name=name, key=id, part=number))
        return _decrypt(opened[id], data or b"", f"{name} {number}")

    return (part(id, number) for id, number in rows if id == rows[0].key)


def names(tx: Tx, folder: str) -> set[str]:
    return set(tx.scalars(select(vault.c.name).where(vault.c.name.startswith(f"{folder}/"), vault.c.part == 0)))


def expire(tx: Tx, folder: str, before: float, spared: Collection[str] = ()) -> None:
    for name in names(tx, folder):
        if name.partition("/")[2] not in spared:
            remove(tx, name, before)


def share(database: Database, config: Config, name: str) -> None:
    """`put`, where there may be other machines. It blocks."""
    if database.shared:
        database.blocking(put, config, name)


def local_copy(database: Database, config: Config, name: str) -> Path:
    """The file, which is fetched if it is not here. It blocks."""
    if database.shared and not (config.state_dir / name).exists():
        database.blocking(fetch, config, name)
    return config.state_dir / name


def remove(tx: Tx, name: str, before: float = math.inf) -> None:
    tx.execute(vault.delete().where(vault.c.name == name, vault.c.stored_at < before))


@cache
def _own_secret(state_dir: Path) -> str:
    return read_or_create(state_dir / "vault.key", secrets.token_hex(32))


def _openers(config: Config) -> dict[str, bytes]:
    own = _own_secret(config.state_dir)
    found = {name: "\n".join(sorted(filter(None, part.tokens()))) for name, part in config.platforms.items()}
    found[f"state_dir {hashlib.sha256(own.encode()).hexdigest()[:16]}"] = own
    return {name: hashlib.sha256(f"vault\n{secret}".encode()).digest() for name, secret in found.items() if secret}


def _open_keys(tx: Tx, config: Config) -> dict[str, bytes]:
    openers, opened = _openers(config), {}
    for row in tx.execute(select(keys).where(keys.c.opener.in_(openers))):
        with suppress(ValueError):  # it was stored under other tokens
            opened[row.key] = _decrypt(openers[row.opener], row.data, row.key)
    return opened


def _encrypt(key: bytes, data: bytes, label: str) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce = secrets.token_bytes(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, data, label.encode())


def _decrypt(key: bytes, data: bytes, label: str) -> bytes:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        return AESGCM(key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], label.encode())
    except InvalidTag:
        raise ValueError(f"{label} can't be decrypted") from None
