"""A file on one host as the content for a file on another."""

import asyncio
import hashlib
from collections.abc import AsyncIterator

from bot.domain.problem import Problem
from bot.hosts.files.disk import Content
from bot.hosts.host import Host, Place


async def content_of(origin: Host, source: Place, machine: Host, target: Place) -> Content:
    """Its last chunk comes only if both ends are still as they were found, so nothing else can be put in place."""
    size, digest = origin.regular(source).size, await origin.digest(source)

    async def chunks() -> AsyncIterator[bytes]:
        passed, count, last = hashlib.sha256(), 0, b""
        async for last in origin.chunks(source):
            await asyncio.to_thread(passed.update, last)
            if (count := count + len(last)) < size:
                yield last
        # A file in /proc holds more than its size says.
        if passed.hexdigest() != digest or await origin.read(source, limit=1, offset=size):
            raise Problem("files.changed", path=origin.shown(source.given))
        for host, place in (origin, source), (machine, target):
            if (now := await host.find(place.given)).path != place.path or now.info != place.info:
                raise Problem("files.changed", path=host.shown(place.given))
        yield last

    return Content(size, digest, chunks)
