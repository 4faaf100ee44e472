"""Changing files so that the change can be shown and taken back.

A fingerprint says what a path holds: nothing, a file's SHA-256, or a kind and what tells two of that kind apart.
"""

import asyncio
import os
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any, Self

from bot.config.schema import Config
from bot.domain.problem import Phrase, Problem
from bot.hosts.files.difference import difference, heading
from bot.hosts.files.disk import CHUNK, TEMPORARY, Access, Content, FileInfo
from bot.hosts.files.document import Mask
from bot.hosts.files.owners import wanted_access
from bot.hosts.files.transfer import content_of
from bot.hosts.files.versions import Versions, fingerprint_of
from bot.hosts.host import Host, Place
from bot.hosts.inventory.inventory import Inventory
from bot.store import snapshots as store
from bot.store.database import Database, StoreTrouble
from bot.store.schema import Tx
from bot.store.snapshots import Snapshot, Standing

ABSENT = ""
FOLDER = "folder:"
LINK = "link:"
UNSAVED = "unsaved:"


@dataclass(frozen=True)
class Restored:
    """Files are named `path` on this machine and `host:path` elsewhere."""

    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)  # those of the restored that had not been there before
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


@dataclass(frozen=True)
class _Change:
    """One that is about to be made."""

    machine: Host
    place: Place
    found: _Found
    wanted: str
    data: bytes | Content | None
    like: Access | None
    copied: int | None = None  # as in a Snapshot


def label(host: str, path: str) -> str:
    return f"{host}:{path}" if host else path


class Snapshots:
    def __init__(self, config: Config, database: Database, inventory: Inventory) -> None:
        self._database, self._inventory = database, inventory
        self._versions = Versions(config, database)
        self._megabytes = config.limits.snapshot_megabytes
        self._days = config.retention.snapshot_days

    async def change(
        self,
        scope: str,
        host: str,
        path: str | Place,
        data: bytes | None,
        like: Access | None = None,
        *,
        mode: int | None = None,
        owner: str | None = None,
        private: bool = False,
        old: bytes | None = None,
    ) -> bool:
        """Write the file, or with None delete it. A file over the size limit is changed without a copy.

        `private` closes a new file to others. `old` is what was just read at that place.
        False means that all was as wanted, and not through this scope.
        """
        machine = self._inventory.get(host)
        place = await machine.find(path, follow=data is not None)  # a link goes, not its target
        found = await self._look(machine, place, old)
        wanted = ABSENT if data is None else await asyncio.to_thread(self._versions.save, data)
        like = await wanted_access(machine, like or found.access or Access(0o600 if private else -1), mode, owner)
        same = found.fingerprint == wanted
        if data and found.fingerprint.startswith(f"{UNSAVED}{len(data)}:"):
            same = await machine.digest(place) == wanted
        return await self._make(scope, _Change(machine, place, found, wanted, data, like), same)

    async def copy(
        self,
        scope: str,
        source: tuple[str, str],
        host: str,
        path: str,
        *,
        mode: int | None = None,
        owner: str | None = None,
        accept: Callable[[str], None] = lambda checksum: None,
    ) -> bool:
        """`change`, to what the file at `source` (host and path) holds. It can be taken back at any size.

        `accept` is given the source's checksum first, and may refuse it.
        """
        origin, machine = self._inventory.get(source[0]), self._inventory.get(host)
        original, place = await origin.find(source[1]), await machine.find(path)
        if place.info:
            machine.regular(place)
        elif path.endswith("/"):
            raise Problem("hosts.is_folder", path=machine.shown(path))
        fresh = Access(origin.regular(original).mode & 0o755)
        like = await wanted_access(machine, place.info.access if place.info else fresh, mode, owner)
        content = await content_of(origin, original, machine, place)
        accept(content.digest)
        found = await self._look(machine, place, any_size=True)
        change = _Change(machine, place, found, content.digest, content, like, content.size)
        return await self._make(scope, change, found.fingerprint == content.digest)

    async def diff(self, scope: str, mask: Mask) -> str:
        """A unified diff of the scope's changes, without what others changed between them."""
        spans: list[Snapshot] = []
        for chain in _by_file(await self._database.do(store.of, scope)).values():
            for index, each in enumerate(chain):
                joins = index > 0 and chain[index - 1].after == each.before and each.copied is None
                spans.append(replace(spans.pop(), after=each.after) if joins and spans[-1].copied is None else each)
        return "".join([await self._show(span, mask) for span in spans])

    async def restore(self, scope: str, *, redo: bool = False) -> Restored:
        """Take back the scope's changes, or with `redo` its last undo. It can be repeated."""
        source, target = (Standing.REVERSAL, Standing.CHANGE) if redo else (Standing.CHANGE, Standing.REVERSAL)
        files = _by_file(await self._database.do(store.of, scope, source))
        result = Restored()
        for (host, path, _), chain in reversed(files.items()):
            try:
                whole = await self._revert(scope, target, chain)
                await self._discard(chain)
            except StoreTrouble:
                raise
            except Problem as problem:
                result.not_revertible.append((label(host, path), problem.phrase))
                continue
            (result.restored if whole else result.kept).append(label(host, path))
            if whole and chain[0].before == ABSENT:
                result.removed.append(label(host, path))
        return result

    async def landed(self, scope: str) -> bool | None:
        """Whether the scope's last change reached its file. None if the file holds something else by now."""
        if not (changes := await self._database.do(store.of, scope)):
            return False
        last = changes[-1]
        now = await self._now(last)
        return False if now.same_as(_Found.before(last)) else now.fingerprint == last.after or None

    async def fingerprint(self, host: str, path: str) -> str:
        """What the path holds now. A copy is kept for `compare`."""
        machine = self._inventory.get(host)
        return (await self._look(machine, await machine.find(path))).fingerprint

    async def compare(self, name: str, before: str, after: str, mask: Mask) -> str:
        def work() -> str:
            old, new = (self._versions.load(each) if _is_file(each) else None for each in (before, after))
            return difference(name, old, new, mask, (before != ABSENT, after != ABSENT))

        return "" if before == after else await asyncio.to_thread(work)

    async def expire(self) -> None:
        before, spared = time.time() - self._days * 86400, []
        for each in await self._database.do(store.kept_on_hosts, before):
            try:
                await self._discard([each])
            except Problem:
                if each.host in ("", *self._inventory.names):  # it may answer next time
                    spared.append(each.id)
        await asyncio.to_thread(self._versions.sweep, await self._database.do(store.expire, before, spared))

    async def _show(self, change: Snapshot, mask: Mask) -> str:
        name = label(change.host, change.path)
        if change.copied is None:
            return await self.compare(name, change.before, change.after, mask)
        # What is copied is often a key.
        old = f"-{change.info['size']} B, SHA-256 {change.before}\n" if change.info else ""
        new = f"+{change.copied} B, SHA-256 {change.after}\n"
        return "" if change.before == change.after else heading(name, (bool(old), True)) + old + new

    async def _make(self, scope: str, change: _Change, same: bool) -> bool:
        if same and change.found.access in (None, change.like):
            last = await self._database.do(_last, scope, change.machine.name, change.place.path)
            return last is not None and last.after == change.wanted
        row = await self._row(scope, Standing.CHANGE, change)
        record, fresh, undos = await self._database.do(_begin, scope, row)
        with suppress(Problem):  # then they expire
            await self._discard(undos)
        await self._apply(change, record, fresh)
        return True

    async def _revert(self, scope: str, standing: Standing, chain: list[Snapshot]) -> bool:
        """Go back through the file's changes as far as nobody else's edit is lost. Returns whether that was all."""
        machine, copied = self._host_of(chain[0]), chain[-1].copied is not None
        place = await machine.find(chain[0].path, follow=False)
        found = await self._look(machine, place, any_size=copied)
        wanted, reached, whole = found, chain[-1], True
        for each in reversed(chain):
            if not (whole := wanted.fingerprint in (each.after, each.before)):
                break
            wanted, reached = _Found.before(each), each
        if not wanted.same_as(found):
            data, size = await self._earlier(machine, reached), wanted.info.size if wanted.info else 0
            change = _Change(machine, place, found, wanted.fingerprint, data, wanted.access, size if copied else None)
            row = await self._row(scope, standing, change, reached.new_folders)
            await self._apply(change, await self._database.do(_add, scope, standing, row))
        if wanted.fingerprint == ABSENT:
            await _remove_folders(machine, reached)
        return whole

    async def _earlier(self, machine: Host, change: Snapshot) -> bytes | Content | None:
        """What the file held before."""
        if change.before.startswith(UNSAVED):
            raise Problem("runs.no_copy_large", megabytes=self._megabytes)
        if not (_is_file(change.before) and change.info):
            return None
        if change.kept:
            kept = await machine.find(change.kept, follow=False)
            if not kept.info or kept.info.kind != "file" or await machine.digest(kept) != change.before:
                raise Problem("files.kept_lost", path=machine.shown(change.kept))
            return Content(kept.info.size, change.before, lambda: machine.chunks(kept), kept.path)
        fetch = self._versions.load if change.copied is None else self._versions.content
        if (data := await asyncio.to_thread(lambda: fetch(change.before))) is None:
            raise Problem("runs.no_copy")
        return data

    async def _row(
        self, scope: str, standing: Standing, change: _Change, going: list[str] | None = None
    ) -> dict[str, Any]:
        """A file too large to bring here is to stay on its host, outside the folders that are `going` with it."""
        machine, path, found = change.machine, change.place.path, change.found
        row: dict[str, Any] = {"host": machine.name, "path": path, "before": found.fingerprint, "after": change.wanted}
        row |= {"info": found.info and asdict(found.info), "new_folders": await _missing_folders(machine, change.place)}
        row["machine"] = "" if machine.name else self._inventory.machine.mark
        if change.copied is not None:
            row["copied"] = change.copied
            if found.info and found.info.size > self._megabytes * 2**20:
                # Each attempt at one change comes to the same name.
                name = fingerprint_of(os.fsencode(f"{scope} {standing} {machine.name} {path} {found.fingerprint}"))
                row["kept"] = str(PurePosixPath(going[-1] if going else path).with_name(f"{TEMPORARY}kept-{name[:16]}"))
        return row

    async def _apply(self, change: _Change, record: Snapshot, fresh: bool = True) -> None:
        try:
            await _put(change, record.kept)
        except Problem:
            # After a dropped connection the write may have landed, and then the record must stay.
            with suppress(Problem):
                if fresh and change.found.same_as(await self._now(record)):
                    await self._discard([record])
                    await _remove_folders(change.machine, record)
            raise

    async def _discard(self, records: list[Snapshot]) -> None:
        for each in records:
            if each.kept and (kept := await self._host_of(each).find(each.kept, follow=False)).info:
                await self._host_of(each).delete(kept)
        if records:
            await self._database.do(store.remove, [each.id for each in records])

    def _host_of(self, record: Snapshot) -> Host:
        if not record.host:
            self._inventory.machine.require(record.machine)
        return self._inventory.get(record.host)

    async def _now(self, record: Snapshot) -> _Found:
        machine = self._host_of(record)
        place = await machine.find(record.path, follow=False)
        if record.copied is not None and place.info and place.info.kind == "file":
            return _Found(await machine.digest(place), place.info)
        return await self._look(machine, place)

    async def _look(self, machine: Host, place: Place, data: bytes | None = None, *, any_size: bool = False) -> _Found:
        """A file within the limit is saved. With `any_size`, a larger one still gets its SHA-256."""
        info, limit = place.info, self._megabytes * 2**20
        if info is None:
            return _Found(ABSENT)
        if info.kind in ("folder", "link"):
            return _Found(FOLDER if info.kind == "folder" else LINK + info.target, info)
        if info.kind == "file" and info.size <= limit:
            if data is None and info.size > CHUNK:
                return _Found(await self._versions.receive(machine.chunks(place)), info)
            if len(data := await machine.read(place, limit=limit + 1) if data is None else data) <= limit:
                return _Found(await asyncio.to_thread(self._versions.save, data), info)
        elif info.kind == "file" and any_size:
            return _Found(await machine.digest(place), info)
        return _Found(f"{UNSAVED}{info.size}:{info.modified}", info)


def _is_file(fingerprint: str) -> bool:
    return fingerprint != ABSENT and ":" not in fingerprint


def _by_file(changes: list[Snapshot]) -> dict[tuple[str, str, str], list[Snapshot]]:
    files: dict[tuple[str, str, str], list[Snapshot]] = {}
    for each in changes:
        files.setdefault((each.host, each.path, each.machine), []).append(each)
    return files


def _last(tx: Tx, scope: str, host: str, path: str) -> Snapshot | None:
    return next((each for each in reversed(store.of(tx, scope)) if (each.host, each.path) == (host, path)), None)


def _add(tx: Tx, scope: str, standing: Standing, row: dict[str, Any]) -> Snapshot:
    return Snapshot(store.add(tx, scope, standing, **row), **row)


def _begin(tx: Tx, scope: str, row: dict[str, Any]) -> tuple[Snapshot, bool, list[Snapshot]]:
    """A change's record, whether it is new, and the scope's undos, which can't be redone after it."""
    last, undos = _last(tx, scope, row["host"], row["path"]), store.of(tx, scope, Standing.REVERSAL)
    same = row["before"], row["after"], row.get("kept", ""), row["machine"]
    if last and (last.before, last.after, last.kept, last.machine) == same:
        return last, False, undos
    return _add(tx, scope, Standing.CHANGE, row), True, undos


async def _missing_folders(machine: Host, place: Place) -> list[str]:
    missing = []
    for folder in map(str, () if place.info or place.has_folder else PurePosixPath(place.path).parents):
        if await machine.stat(folder):
            break
        missing.append(folder)
    return missing


async def _remove_folders(machine: Host, record: Snapshot) -> None:
    for folder in record.new_folders:
        with suppress(Problem):  # something else lives there now
            await machine.delete(folder)


async def _put(change: _Change, keep: str) -> None:
    machine, place, wanted, like = change.machine, change.place, change.wanted, change.like
    if wanted == ABSENT or (place.info and (change.data is None or place.info.kind == "link")):
        await machine.delete(place, keep=keep)
        place = replace(place, info=None)
    if change.data is not None:
        await machine.write(place, change.data, like=like, keep=keep)
    elif wanted != ABSENT:
        folder = ["mkdir", "-m", f"{like.mode if like else 0o755:o}", "--", place.path]
        words = folder if wanted == FOLDER else ["ln", "-s", "--", wanted.removeprefix(LINK), place.path]
        if not (outcome := await machine.run(shlex.join(words), seconds=30)).ok:
            raise Problem("runs.host_said", reason=outcome.text.strip())
