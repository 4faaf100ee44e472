"""What the channel keeps in its folder, beside nio's keys: how far it has read, and the threads that it is in."""

import fcntl
import json
import os
from pathlib import Path

from bot.domain.problem import Problem

MOST_THREADS = 2000


class Memory:
    """One process at a time has it, since two that shared a device's keys would spoil them."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "memory.json"
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            self._lock = (folder / "lock").open("w")
        except OSError as error:
            raise Problem("store.cannot_write", path=str(folder), reason=error.strerror) from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise Problem("matrix.in_use") from None
        try:
            saved = json.loads(self._file.read_text())
        except (FileNotFoundError, ValueError):
            saved = {}
        self.since: str = saved.get("since", "")
        self.threads: list[str] = saved.get("threads", [])

    def confirm(self, since: str) -> None:
        if since != self.since:
            self.since = since
            self._save()

    def join(self, thread: str) -> None:
        if thread not in self.threads:
            self.threads = [*self.threads, thread][-MOST_THREADS:]
            self._save()

    def close(self) -> None:
        self._lock.close()

    def _save(self) -> None:
        with (draft := self._file.with_suffix(".new")).open("w") as stream:
            json.dump({"since": self.since, "threads": self.threads}, stream)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(self._file)
