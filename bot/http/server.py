"""The HTTP server behind every address that the bot listens on."""

import contextlib
from collections.abc import AsyncIterator

from aiohttp import web

from bot.domain.problem import Problem

DRAIN_SECONDS = 3


@contextlib.asynccontextmanager
async def serving(listen: str, *routes: web.RouteDef, complaint: str) -> AsyncIterator[None]:
    """`complaint` is the key of the text that names the setting to change if the address is taken."""
    app = web.Application()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=DRAIN_SECONDS)
    await runner.setup()
    host, _, port = listen.rpartition(":")
    try:
        try:
            await web.TCPSite(runner, host.strip("[]"), int(port)).start()
        except (OSError, OverflowError, UnicodeError) as error:
            raise Problem(complaint, address=listen, reason=str(error)) from None
        yield
    finally:
        await runner.cleanup()
