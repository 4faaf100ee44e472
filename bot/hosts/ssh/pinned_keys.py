"""The bot's own known_hosts, kept the same on all workers. Each line travels by itself, so changes never clash."""

from collections.abc import Mapping
from pathlib import Path

from bot.hosts.files.protection import look
from bot.hosts.ssh.known_hosts import lines_of, locked
from bot.store.database import Database
from bot.store.drafts import replacing
from bot.store.mirror import Digests, Mirror, digest_of


class PinnedKeys(Mirror):
    def __init__(self, database: Database, file: Path) -> None:
        super().__init__(database, "host keys", file.with_name(f"{file.name}.mirror"))
        self._file = file
        self._last: tuple[object, dict[str, bytes], Digests] = None, {}, {}

    def present(self) -> Digests:
        found = look(self._file)
        if (stamp := found and (found.st_ino, found.st_size, found.st_ctime_ns)) != self._last[0]:
            lines = self._lines()
            self._last = stamp, lines, {name: name for name in lines}
        return self._last[2]

    def load(self, name: str) -> bytes | None:
        return self._last[1].get(name)

    def store(self, changes: Mapping[str, bytes | None], replaceable: Digests) -> None:
        if changes:
            with locked(self._file), replacing(self._file) as stream:
                stream.writelines(line + b"\n" for line in {**self._lines(), **changes}.values() if line)

    def _lines(self) -> dict[str, bytes]:
        return {digest_of(line): line for line in map(str.encode, lines_of(self._file)) if line.strip()}
