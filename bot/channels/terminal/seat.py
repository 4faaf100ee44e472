"""A terminal's conversation, the lowest-numbered one that no running terminal holds, and its private folder."""

import getpass
import hashlib
import itertools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bot.bus.presence import try_lock
from bot.domain.chat import TERMINAL, Address, File, Sender
from bot.domain.problem import Problem

MOST_FILES = 100


@dataclass(frozen=True)
class Seat:
    address: Address
    sender: Sender
    folder: Path  # private: history, theme, log and saved files


@contextmanager
def take_seat(state_dir: Path, purpose: str = "") -> Iterator[Seat]:
    """Seats with a `purpose` are numbered apart from the chats."""
    login, folder = _login(), state_dir / "terminal"
    name = re.sub(r"[^\w.-]", "_", login) + (f"+{purpose}" if purpose else "")
    try:
        state_dir.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        chats = (f"{name}-{number}" for number in itertools.count(1))
        chat, lock = next((chat, lock) for chat in chats if (lock := try_lock(folder / f"{chat}.lock")))
    except OSError as error:
        raise Problem("terminal.no_state_dir", path=str(state_dir), reason=error.strerror) from None
    with lock:
        yield Seat(Address(TERMINAL, chat), Sender(TERMINAL, login, login, locale()), folder)


def locale() -> str:
    return next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return str(os.getuid())


def save_file(file: File, folder: Path) -> Path | None:
    """A name is never reused for other content. None if the disk refuses."""
    data, name = file.text.encode(errors="replace"), re.sub(r"[^\w.-]", "_", file.name)[-60:]
    path = folder / "files" / f"{hashlib.sha256(data).hexdigest()[:8]}-{name}"
    try:
        path.parent.mkdir(0o700, exist_ok=True)
        for old in sorted(path.parent.iterdir(), key=lambda each: -each.stat().st_mtime)[MOST_FILES:]:
            old.unlink()
        path.write_bytes(data)
    except OSError:
        return None
    return path
