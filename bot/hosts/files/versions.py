"""The folder that holds what files once held, each version under its SHA-256."""

import asyncio
import hashlib
import os
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.hosts.files.disk import CHUNK, Content
from bot.store import vault
from bot.store.database import Database

FOLDER = "snapshots"


def fingerprint_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Versions:
    """What is not async blocks."""

    def __init__(self, config: Config, database: Database) -> None:
        self._config, self._database, self._folder = config, database, config.state_dir / FOLDER

    def save(self, data: bytes) -> str:
        name = fingerprint_of(data)
        try:
            os.utime(self._folder / name)
        except OSError:
            with self._draft() as draft:
                draft.write(data)
                self._file(draft, name)
        self._share(name)
        return name

    async def receive(self, chunks: AsyncIterator[bytes]) -> str:
        passed = hashlib.sha256()
        with self._draft() as draft:
            async for chunk in chunks:
                await asyncio.to_thread(passed.update, chunk)
                await asyncio.to_thread(draft.write, chunk)
            await asyncio.to_thread(self._file, draft, passed.hexdigest())
        await asyncio.to_thread(self._share, passed.hexdigest())
        return passed.hexdigest()

    def load(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            data = self._local_copy(name).read_bytes()
            return data if fingerprint_of(data) == name else None
        return None

    def content(self, name: str) -> Content | None:
        """For a version that need not fit in memory."""

        async def chunks() -> AsyncIterator[bytes]:
            with (self._folder / name).open("rb") as file:
                while chunk := await asyncio.to_thread(file.read, CHUNK):
                    yield chunk

        with suppress(FileNotFoundError), self._local_copy(name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == name:
                return Content(file.tell(), name, chunks)
        return None

    def sweep(self, wanted: set[str]) -> None:
        before = time.time() - 3600  # a fresh copy's row may not be written yet
        self._database.blocking(vault.expire, FOLDER, before, wanted)
        for file in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                if file.name not in wanted and file.stat().st_mtime < before:
                    file.unlink()

    def _share(self, name: str) -> None:
        vault.share(self._database, self._config, f"{FOLDER}/{name}")

    def _local_copy(self, name: str) -> Path:
        return vault.local_copy(self._database, self._config, f"{FOLDER}/{name}")

    @contextmanager
    def _draft(self) -> Iterator[IO[bytes]]:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as draft:
                try:
                    yield draft
                finally:
                    Path(draft.name).unlink(missing_ok=True)
        except OSError as error:
            raise Problem("runs.copy_failed", path=str(self._folder), reason=error.strerror) from None

    def _file(self, draft: IO[bytes], name: str) -> None:
        draft.flush()
        os.fsync(draft.fileno())
        Path(draft.name).replace(self._folder / name)
