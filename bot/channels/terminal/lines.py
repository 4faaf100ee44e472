"""Reading input a line at a time, without holding up the bot or its exit."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator

from bot.domain.text import decode_text

LONGEST_LINE_BYTES = 4_000_000


async def read_lines(descriptor: int) -> AsyncIterator[str]:
    """A line over the limit is cut, which leaves it long enough to be refused."""
    loop, wanted = asyncio.get_running_loop(), threading.Semaphore(0)
    lines: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        with contextlib.suppress(OSError, RuntimeError), open(descriptor, "rb", closefd=False) as stream:
            while wanted.acquire() and (line := stream.readline(LONGEST_LINE_BYTES)):
                rest = line
                while len(rest) == LONGEST_LINE_BYTES and not rest.endswith(b"\n"):
                    rest = stream.readline(LONGEST_LINE_BYTES)
                loop.call_soon_threadsafe(lines.put_nowait, line)
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    # The event loop can't watch a regular file, and would wait for a pool's thread on the way out.
    threading.Thread(target=read, daemon=True).start()
    wanted.release()
    while line := await lines.get():
        yield decode_text(line, "replace").strip()
        wanted.release()
