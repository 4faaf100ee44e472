"""Changing files so that the change can be shown and taken back.

A fingerprint says what a path holds: nothing, a file's SHA-256, or a kind and what tells two of that kind apart.
"""

import asyncio
import contextlib
import difflib
import hashlib
import os
import shlex
import tempfile
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Self

from bot.config.schema import Config
from bot.domain.problem import Phrase, Problem
from bot.hosts.files.disk import Access, FileInfo
from bot.hosts.files.document import Mask
from bot.hosts.files.owners import owner_ids
from bot.hosts.files.text import TextFile
from bot.hosts.host import Host
from bot.hosts.inventory.inventory import Inventory
from bot.store import snapshots as store
from bot.store.database import Database, StoreTrouble
from bot.store.snapshots import Snapshot, Standing

ABSENT = ""
FOLDER = "folder:"
LINK = "link:"
UNSAVED = "unsaved:"
MOST_COMPARED_LINES = 20_000


@dataclass(frozen=True)
class Restored:
    """Files are named `path` on this machine and `host:path` elsewhere."""

    restored: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # edited by someone else since
    not_revertible: list[tuple[str, Phrase]] = field(default_factory=list)  # with the reason


@dataclass(frozen=True)
class _Found:
    fingerprint: str
    info: FileInfo | None = None

    @classmethod
    def before(cls, change: Snapshot) -> Self:
        return cls(change.before, FileInfo(**change.info) if change.info else None)

    @property
    def access(self) -> Access | None:
        return self.info.access if self.info else None

    def same_as(self, other: Self) -> bool:
        return self.fingerprint == other.fingerprint and (self.access == other.access or not _is_file(self.fingerprint))


def label(host: str, path: str) -> str:
    return f"{host}:{path}" if host else path


class Snapshots:
    def __init__(self, config: Config, database: Database, inventory: Inventory) -> None:
        self._database, self._inventory = database, inventory
        self._folder = config.state_dir / "snapshots"
        self._megabytes = config.limits.snapshot_megabytes
        self._days = config.retention.snapshot_days

    async def change(
        self,
        scope: str,
        host: str,
        path: str,
        data: bytes | None,
        like: Access | None = None,
        *,
        mode: int | None = None,
        owner: str | None = None,
        private: bool = False,
    ) -> bool:
        """Write the file, or with None delete it. A file over the size limit is changed without a copy.

        `private` closes a new file to others. False means that all was as wanted, and not through this scope.
        """
        machine = self._inventory.get(host)
        if data is None:
            named = PurePosixPath(path)  # a link goes, not its target
            real = str(PurePosixPath(await machine.resolve(str(named.parent))) / named.name)
        else:
            real = await machine.resolve(path)
        found, wanted = await self._look(machine, real), await self._save(data)
        usual = like or found.access or Access(0o600 if private else -1)
        like = replace(usual, **await owner_ids(machine, owner or ""))
        if like != usual and like.mode > 0:
            like = replace(like, mode=like.mode & ~0o6000)  # as with chown, setuid doesn't pass to a new owner
        like = like if mode is None else replace(like, mode=mode)
        same = found.fingerprint == wanted
        if data and found.fingerprint.startswith(f"{UNSAVED}{len(data)}:"):
            same = await machine.read(real, limit=len(data)) == data
        chain = _by_file(await self._database.do(store.of, scope)).get((machine.name, real), [])
        repeated = bool(chain) and chain[-1].after == wanted
        if same and found.access in (None, like):
            return repeated
        await self._database.do(store.forget, scope, Standing.REVERSAL)
        if repeated and chain[-1].before == found.fingerprint:  # its snapshot is there already
            await _put(machine, real, found, wanted, data, like)
        else:
            await self._apply(scope, Standing.CHANGE, machine, real, found, wanted, data, like)
        return True

    async def diff(self, scope: str, mask: Mask) -> str:
        """A unified diff of the scope's changes, without what others changed between them."""
        spans: list[tuple[str, str, str]] = []
        for (host, path), chain in _by_file(await self._database.do(store.of, scope)).items():
            for index, each in enumerate(chain):
                joins = index > 0 and chain[index - 1].after == each.before
                spans.append((label(host, path), spans.pop()[1] if joins else each.before, each.after))
        return "".join([await self.compare(*span, mask) for span in spans])

    async def restore(self, scope: str, *, redo: bool = False) -> Restored:
        """Take back the scope's changes, or with `redo` its last undo. It can be repeated."""
        source, target = (Standing.REVERSAL, Standing.CHANGE) if redo else (Standing.CHANGE, Standing.REVERSAL)
        files = _by_file(await self._database.do(store.of, scope, source))
        result = Restored()
        for (host, path), chain in reversed(files.items()):
            try:
                whole = await self._revert(scope, target, chain)
            except StoreTrouble:
                raise
            except Problem as problem:
                result.not_revertible.append((label(host, path), problem.phrase))
                continue
            (result.restored if whole else result.kept).append(label(host, path))
            await self._database.do(store.remove, [each.id for each in chain])
        return result

    async def landed(self, scope: str) -> bool | None:
        """Whether the scope's last change reached its file. None if the file holds something else by now."""
        if not (changes := await self._database.do(store.of, scope)):
            return False
        last = changes[-1]
        now = await self._look(self._inventory.get(last.host), last.path)
        return False if now.same_as(_Found.before(last)) else now.fingerprint == last.after or None

    async def fingerprint(self, host: str, path: str) -> str:
        """What the path holds now. A copy is kept for `compare`."""
        return (await self._look(self._inventory.get(host), path, follow=True)).fingerprint

    async def compare(self, name: str, before: str, after: str, mask: Mask) -> str:
        if before == after:
            return ""
        old, new = await self._load(before), await self._load(after)
        return await asyncio.to_thread(difference, name, old, new, mask, (before != ABSENT, after != ABSENT))

    async def expire(self) -> None:
        wanted = await self._database.do(store.expire, time.time() - self._days * 86400)
        await asyncio.to_thread(self._sweep, wanted)

    async def _revert(self, scope: str, standing: Standing, chain: list[Snapshot]) -> bool:
        """Go back through the file's changes as far as nobody else's edit is lost. Returns whether that was all."""
        machine, path = self._inventory.get(chain[0].host), chain[0].path
        found = await self._look(machine, path)
        wanted, reached, whole = found, chain[-1], True
        for each in reversed(chain):
            if not (whole := wanted.fingerprint in (each.after, each.before)):
                break
            wanted, reached = _Found.before(each), each
        if wanted.same_as(found):
            return whole
        data = await self._load(wanted.fingerprint)
        if wanted.fingerprint.startswith(UNSAVED):
            raise Problem("runs.no_copy_large", megabytes=self._megabytes)
        if data is None and _is_file(wanted.fingerprint):
            raise Problem("runs.no_copy")
        await self._apply(scope, standing, machine, path, found, wanted.fingerprint, data, wanted.access)
        for folder in reached.new_folders:
            with contextlib.suppress(Problem):  # something else lives there now
                await machine.delete(folder)
        return whole

    async def _apply(
        self,
        scope: str,
        standing: Standing,
        machine: Host,
        path: str,
        found: _Found,
        wanted: str,
        data: bytes | None,
        like: Access | None,
    ) -> None:
        record = await self._database.do(
            store.add,
            scope,
            standing,
            host=machine.name,
            path=path,
            before=found.fingerprint,
            after=wanted,
            info=found.info and asdict(found.info),
            new_folders=[] if found.info else await _missing_folders(machine, path),
        )
        try:
            await _put(machine, path, found, wanted, data, like)
        except Problem:
            # After a dropped connection the write may have landed, and then the record must stay.
            with contextlib.suppress(Problem):
                if found.same_as(await self._look(machine, path)):
                    await self._database.do(store.remove, [record])
            raise

    async def _look(self, machine: Host, path: str, *, follow: bool = False) -> _Found:
        info, limit = await machine.stat(path, follow=follow), self._megabytes * 2**20
        if info is None:
            return _Found(ABSENT)
        if info.kind in ("folder", "link"):
            return _Found(FOLDER if info.kind == "folder" else LINK + info.target, info)
        data = await machine.read(path, limit=limit + 1) if info.kind == "file" and info.size <= limit else None
        if data is None or len(data) > limit:
            return _Found(f"{UNSAVED}{info.size}:{info.modified}", info)
        return _Found(await self._save(data), info)

    async def _save(self, data: bytes | None) -> str:
        try:
            return ABSENT if data is None else await asyncio.to_thread(self._write_copy, data)
        except OSError as error:
            raise Problem("runs.copy_failed", path=str(self._folder), reason=error.strerror) from None

    def _write_copy(self, data: bytes) -> str:
        file = self._folder / hashlib.sha256(data).hexdigest()
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if file.exists():
            file.touch()
        else:
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as draft:
                draft.write(data)
                draft.flush()
                os.fsync(draft.fileno())
            Path(draft.name).replace(file)
        return file.name

    async def _load(self, fingerprint: str) -> bytes | None:
        def read() -> bytes | None:
            with contextlib.suppress(FileNotFoundError):
                data = (self._folder / fingerprint).read_bytes()
                return data if hashlib.sha256(data).hexdigest() == fingerprint else None
            return None

        return await asyncio.to_thread(read) if _is_file(fingerprint) else None

    def _sweep(self, wanted: set[str]) -> None:
        for file in self._folder.glob("*"):
            # A fresh copy's row may not be written yet.
            with contextlib.suppress(FileNotFoundError):
                if file.name not in wanted and file.stat().st_mtime < time.time() - 3600:
                    file.unlink()


def difference(name: str, old: bytes | None, new: bytes | None, mask: Mask, exists: tuple[bool, bool]) -> str:
    """A unified diff. Each side is masked whole, since a hunk may show too little of a secret to recognise it."""
    head = "--- {}\n+++ {}\n".format(*(name if there else "/dev/null" for there in exists))
    if (old is None and exists[0]) or (new is None and exists[1]):
        return head
    try:
        files = TextFile.decode(old or b""), TextFile.decode(new or b"")
    except Problem:
        return head
    before, after = (mask(file.text).splitlines() for file in files)
    if max(len(before), len(after)) > MOST_COMPARED_LINES:
        return head
    lines = list(difflib.unified_diff(before, after, n=2, lineterm=""))[2:]
    if all(ends := [file.line_ends for file in files]) and ends[0] != ends[1]:
        lines.append("\\ {} → {}".format(*ends))
    return head + "".join(f"{line}\n" for line in lines)


def _is_file(fingerprint: str) -> bool:
    return fingerprint != ABSENT and ":" not in fingerprint


def _by_file(changes: list[Snapshot]) -> dict[tuple[str, str], list[Snapshot]]:
    files: dict[tuple[str, str], list[Snapshot]] = {}
    for each in changes:
        files.setdefault((each.host, each.path), []).append(each)
    return files


async def _missing_folders(machine: Host, path: str) -> list[str]:
    missing = []
    for folder in map(str, PurePosixPath(path).parents):
        if await machine.stat(folder):
            break
        missing.append(folder)
    return missing


async def _put(machine: Host, path: str, found: _Found, wanted: str, data: bytes | None, like: Access | None) -> None:
    if wanted == ABSENT or (found.info and (data is None or found.info.kind == "link")):
        await machine.delete(path)
    if data is not None:
        await machine.write(path, data, like=like)
    elif wanted != ABSENT:
        folder = ["mkdir", "-m", f"{like.mode if like else 0o755:o}", "--", path]
        words = folder if wanted == FOLDER else ["ln", "-s", "--", wanted.removeprefix(LINK), path]
        if not (outcome := await machine.run(shlex.join(words), seconds=30)).ok:
            raise Problem("runs.host_said", reason=outcome.text.strip())
