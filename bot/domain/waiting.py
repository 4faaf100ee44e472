"""Waiting that ends in time: for an event, a cancelled task or a child process."""

import asyncio
from asyncio.subprocess import Process
from contextlib import suppress


async def wait_until_set(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):  # Python 3.11's `wait_for` can swallow a cancellation
            await event.wait()


async def cancel(*tasks: asyncio.Task[object]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)


async def communicate(process: Process, data: bytes, seconds: float) -> tuple[bytes, bytes]:
    """Its output and errors, or TimeoutError. Either way the process is gone afterwards."""
    try:
        async with asyncio.timeout(seconds):
            return await process.communicate(data)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
