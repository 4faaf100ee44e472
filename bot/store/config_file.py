"""Writing the settings file: whole or not at all, and with its mode, owner and encoding as they were."""

import codecs
import os
import stat
from pathlib import Path

from bot.domain.problem import Problem
from bot.store.drafts import replacing

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def require_writable(file: Path) -> None:
    """A rename would replace a read-only file too, which is not what its owner meant."""
    locked = file.exists() and not (file.stat().st_mode & 0o222 and os.access(file, os.W_OK))
    if locked or not os.access(file.parent, os.W_OK):
        raise Problem("setup.read_only", path=str(file))


def save(file: Path, text: str) -> None:
    require_writable(file)
    with replacing(file) as stream:
        if file.exists():
            old, start = file.stat(), file.read_bytes()[:3]
            os.fchown(stream.fileno(), old.st_uid, old.st_gid)
            os.fchmod(stream.fileno(), stat.S_IMODE(old.st_mode))
        else:
            start = b""
        mark = next(filter(start.startswith, _MARKS), b"")
        stream.write(mark + text.encode(_MARKS.get(mark, "utf-8")))
