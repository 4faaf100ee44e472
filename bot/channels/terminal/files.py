"""Keeping the files that the bot sends."""

import hashlib
import re
from pathlib import Path

from bot.domain.chat import File

MOST_KEPT = 100


def save(file: File, folder: Path) -> Path | None:
    """A name is never reused for other content. None if the disk refuses."""
    data, name = file.text.encode(errors="replace"), re.sub(r"[^\w.-]", "_", file.name)[-60:]
    path = folder / "files" / f"{hashlib.sha256(data).hexdigest()[:8]}-{name}"
    try:
        path.parent.mkdir(0o700, exist_ok=True)
        for old in sorted(path.parent.iterdir(), key=lambda each: -each.stat().st_mtime)[MOST_KEPT:]:
            old.unlink()
        path.write_bytes(data)
    except OSError:
        return None
    return path
