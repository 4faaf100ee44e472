"""The SSH key that the bot makes for itself. It lies in `state_dir`, which no tool can read."""

from pathlib import Path

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.store import locks, vault
from bot.store.drafts import replacing
from bot.store.schema import Tx

NAME = "id_ed25519"


def key_file(config: Config) -> Path:
    return config.state_dir / NAME


def share(tx: Tx, config: Config) -> None:
    """A worker with no key gets the others'. One that has a key keeps it, since its hosts may know no other."""
    locks.name(tx, NAME)
    if key_file(config).exists():
        vault.remove(tx, NAME)
        vault.put(tx, config, NAME)
    else:
        vault.fetch(tx, config, NAME)


def shared_line(tx: Tx, config: Config) -> str:
    """`public_line`, of a key that the other workers get too."""
    if tx.dialect.name == "sqlite":
        return public_line(config)
    share(tx, config)
    line = public_line(config)
    vault.put(tx, config, NAME)
    return line


def public_line(config: Config) -> str:
    """The line for `authorized_keys`. The key is made at first use."""
    from cryptography.hazmat.primitives import serialization as keys
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    try:
        if not (file := key_file(config)).exists():
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            made = Ed25519PrivateKey.generate()
            with replacing(file) as stream:
                stream.write(made.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.OpenSSH, keys.NoEncryption()))
        public = keys.load_ssh_private_key(file.read_bytes(), None).public_key()
    except (OSError, ValueError, TypeError):
        raise Problem("hosts.key_unusable", path=str(key_file(config))) from None
    return f"{public.public_bytes(keys.Encoding.OpenSSH, keys.PublicFormat.OpenSSH).decode()} planbot"
