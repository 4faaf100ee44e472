"""Writing a file under another name first, so that it appears whole or not at all."""

import contextlib
import fcntl
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from bot.domain.problem import Problem


@contextlib.contextmanager
def replacing(file: Path, *, folders: bool = False) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all, even if we are killed, and only its owner can read it."""
    draft = file.with_name(f".planbot-{secrets.token_hex(8)}.partial")
    try:
        if folders:
            file.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            try:  # a file with no name yet, which goes with the process
                number = os.open(file.parent, os.O_TMPFILE | os.O_WRONLY, 0o600)
            except (AttributeError, OSError):  # macOS and NFS have none
                number = os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
            stream = stack.enter_context(os.fdopen(number, "wb"))
            stack.callback(draft.unlink, missing_ok=True)
            fcntl.flock(stream, fcntl.LOCK_EX)
            yield stream
            stream.flush()
            os.fsync(stream)
            if not draft.exists():  # given a descriptor, Python calls linkat, which follows the link
                os.link(f"/proc/self/fd/{number}", draft, src_dir_fd=number)
            draft.replace(file)
    except OSError as error:
        raise Problem("store.cannot_write", path=str(file), reason=error.strerror) from None


def remove_drafts(folder: Path) -> None:
    """Those of killed processes. A live one holds its draft's lock."""
    for draft in folder.glob(".planbot-*.partial"):
        with contextlib.suppress(OSError), draft.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()


def read_or_create(file: Path, text: str) -> str:
    """What a one-line file says. Of processes that make it at once, all get the same."""
    try:
        with contextlib.suppress(FileNotFoundError):
            if found := file.read_text().strip():
                return found
        file.parent.mkdir(mode=0o700, exist_ok=True)
        with os.fdopen(os.open(file, os.O_CREAT | os.O_RDWR, 0o600), "r+") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            if found := stream.read().strip():
                return found
            print(text, file=stream, flush=True)
            os.fsync(stream)
    except OSError as error:
        raise Problem("store.cannot_write", path=str(file), reason=error.strerror) from None
    return text
