"""The one HTTP server. Parts that name the same address share its socket, each with its own paths."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from bot.domain.problem import Problem

DRAIN_SECONDS = 3
ANY_PATH = "/*"  # takes what no other route does


@dataclass
class _Address:
    handlers: dict[tuple[str, str], Any] = field(default_factory=dict)  # by method and path
    runner: web.AppRunner | None = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # to open or close the socket
    users: int = 0

    async def answer(self, request: web.Request) -> web.StreamResponse:
        method, path = "GET" if request.method == "HEAD" else request.method, request.path.rstrip("/")
        if handler := self.handlers.get((method, path)) or self.handlers.get((method, ANY_PATH)):
            response: web.StreamResponse = await handler(request)
            return response
        allowed = [known for known, its_path in self.handlers if its_path in (path, ANY_PATH)]
        raise web.HTTPMethodNotAllowed(method, allowed) if allowed else web.HTTPNotFound()

    async def open(self, listen: str) -> None:
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self.answer)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=DRAIN_SECONDS)
        await runner.setup()
        host, _, port = listen.rpartition(":")
        try:
            await web.TCPSite(runner, host.strip("[]"), int(port)).start()
        except BaseException:
            await runner.cleanup()
            raise
        self.runner = runner


_addresses: dict[str, _Address] = {}


@contextlib.asynccontextmanager
async def serving(listen: str, *routes: web.RouteDef, complaint: str) -> AsyncIterator[None]:
    """`complaint` is the key of the text that names the setting to change if the address is taken."""
    own = {(route.method, route.path): route.handler for route in routes}
    address = _addresses.setdefault(listen, _Address())
    if any(address.handlers.get(route, _unavailable) is not _unavailable for route in own):
        raise Problem(complaint, address=listen, reason="address already in use")
    address.handlers |= own
    address.users += 1
    try:
        try:
            async with address.turn:
                if not address.runner:
                    await address.open(listen)
        except (OSError, OverflowError, UnicodeError) as error:
            raise Problem(complaint, address=listen, reason=str(error)) from None
        yield
    finally:
        # Not 404, which tells a sender to give up.
        address.handlers |= dict.fromkeys(own, _unavailable)
        await _leave(listen, address)


async def _unavailable(_: web.Request) -> web.Response:
    return web.Response(status=503)


async def _leave(listen: str, address: _Address) -> None:
    try:
        async with address.turn:
            if address.users == 1 and (runner := address.runner):
                address.runner = None
                await runner.cleanup()
    finally:
        address.users -= 1
        if not address.users:
            del _addresses[listen]
