"""Starting and stopping the process that serves the embedded model."""

import asyncio
import json
import os
import secrets
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from bot.domain.problem import Problem

START_SECONDS = 180
MAX_THREADS = 8


class Server:
    def __init__(self) -> None:
        self.key = secrets.token_urlsafe(32)
        self.url = ""
        self.process: asyncio.subprocess.Process | None = None

    @property
    def running(self) -> bool:
        return bool(self.url and self.process and self.process.returncode is None)

    async def start(self, file: Path, context_tokens: int) -> None:
        await self.stop()
        settings = {"file": str(file), "key": self.key, "context_tokens": context_tokens, "threads": _threads()}
        with tempfile.TemporaryFile() as log:
            try:
                await self._launch(settings, log.fileno())
            finally:
                if not self.url:
                    await self.stop()
            if not self.url:
                log.seek(0)
                errors = [line for line in log.read(65536).decode(errors="replace").splitlines() if line.strip()]
                raise Problem("models.start_failed", detail=errors[0][-200:] if errors else "it gave no reason")

    async def stop(self) -> None:
        process, self.process, self.url = self.process, None, ""
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate(b"")

    async def _launch(self, settings: dict[str, object], log: int) -> None:
        script = Path(__file__).with_name("serve.py")
        pipe = asyncio.subprocess.PIPE
        # Its own session keeps the terminal's Ctrl+C away from it. The key goes by stdin, where `ps` can't see it.
        self.process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", script, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True
        )
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps(settings).encode() + b"\n")
        with suppress(TimeoutError):
            async with asyncio.timeout(START_SECONDS):
                async for line in self.process.stdout:
                    if line.startswith(b"http://127.0.0.1:"):
                        self.url = line.decode().strip()
                        return


def _threads() -> int:
    """Half the logical cores: more threads than real cores slow llama.cpp down."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(MAX_THREADS, max(cores // 2, min(cores, 2)))
