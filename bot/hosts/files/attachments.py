"""Long files that people send. They lie in `state_dir`, where only their own conversation's reading tools reach."""

import hashlib
import re
import secrets
import time
from pathlib import Path

from bot.config.schema import Config
from bot.hosts.files.protection import Survey
from bot.hosts.host import Host
from bot.hosts.local import LocalHost

_NAME = re.compile(r"attachment:([0-9a-f]{12})")


def keep(config: Config, conversation: str, text: str) -> str:
    """Returns the name that stands for it in a tool's `path`. It blocks."""
    name = secrets.token_hex(6)
    file = _file(config, conversation, name)
    file.parent.mkdir(mode=0o700, exist_ok=True)
    file.write_text(text, "utf-8", errors="replace")
    return f"attachment:{name}"


def locate(config: Config, conversation: str, path: str) -> tuple[Host, str] | None:
    found = _NAME.fullmatch(path)
    return (LocalHost(config, lambda: Survey(())), str(_file(config, conversation, found[1]))) if found else None


def expire(config: Config) -> None:
    for file in (config.state_dir / "attachments").glob("*"):
        if file.stat().st_mtime < time.time() - config.retention.scratch_days * 86400:
            file.unlink()


def _file(config: Config, conversation: str, name: str) -> Path:
    return config.state_dir / "attachments" / hashlib.sha256(f"{conversation}\n{name}".encode()).hexdigest()[:24]
