"""Waiting that ends in time: for an event, cancelled tasks, tasks side by side or a child process."""

import asyncio
from asyncio.subprocess import Process
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def wait_until_set(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):  # Python 3.11's `wait_for` can swallow a cancellation
            await event.wait()


async def cancel(*tasks: asyncio.Task[object]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)


async def side_by_side(work: Callable[[T], Awaitable[R]], items: Iterable[T], limit: int) -> list[R]:
    """The results in the items' order, with at most `limit` at work. The first error ends the rest."""
    slots = asyncio.Semaphore(limit)

    async def in_turn(item: T) -> R:
        async with slots:
            return await work(item)

    tasks = [asyncio.create_task(in_turn(item)) for item in items]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await cancel(*(task for task in tasks if not task.done()))


async def communicate(process: Process, data: bytes, seconds: float) -> tuple[bytes, bytes]:
    """Its output and errors, or TimeoutError. Either way the process is gone afterwards."""
    try:
        async with asyncio.timeout(seconds):
            return await process.communicate(data)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
