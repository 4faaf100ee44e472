"""Long files that people send. They lie in `state_dir`, where only their own conversation's reading tools reach."""

import asyncio
import hashlib
import re
import secrets
import time
from contextlib import suppress

from bot.config.schema import Config
from bot.hosts.files.protection import Survey
from bot.hosts.host import Host
from bot.hosts.local import LocalHost
from bot.store import vault
from bot.store.database import Database

FOLDER = "attachments"
_NAME = re.compile(r"attachment:([0-9a-f]{12})")


def keep(config: Config, database: Database, conversation: str, text: str) -> str:
    """Returns the name that stands for it in a tool's `path`. It blocks."""
    name = secrets.token_hex(6)
    file = config.state_dir / _place(conversation, name)
    file.parent.mkdir(mode=0o700, exist_ok=True)
    file.write_text(text, "utf-8", errors="replace")
    vault.share(database, config, _place(conversation, name))
    return f"attachment:{name}"


async def locate(config: Config, database: Database, conversation: str, path: str) -> tuple[Host, str] | None:
    if not (found := _NAME.fullmatch(path)):
        return None
    file = await asyncio.to_thread(vault.local_copy, database, config, _place(conversation, found[1]))
    return LocalHost(config, lambda: Survey(())), str(file)


def expire(config: Config, database: Database) -> None:
    """It blocks."""
    before = time.time() - config.retention.scratch_days * 86400
    database.blocking(vault.expire, FOLDER, before)
    for file in (config.state_dir / FOLDER).glob("*"):
        with suppress(FileNotFoundError):
            if file.stat().st_mtime < before:
                file.unlink()


def _place(conversation: str, name: str) -> str:
    digest = hashlib.sha256(f"{conversation}\n{name}".encode()).hexdigest()
    return f"{FOLDER}/{digest[:24]}"
