"""A SOCKS5 proxy on loopback, through which a browser reaches only what the guard allows."""

import asyncio
from asyncio import StreamReader, StreamWriter
from contextlib import closing, suppress
from ipaddress import ip_address
from typing import Self

from bot.domain.problem import Problem
from bot.integrations.web.addresses import Guard

MOST_BYTES = 100_000_000  # over all connections
CONNECT_SECONDS = 5  # for each of a host's addresses

_NO_LOGIN = b"\x05\x00"
_CONNECTED, _REFUSED = (b"\x05" + code + b"\x00\x01" + bytes(6) for code in (b"\x00", b"\x02"))
_CONNECT, _NAME, _ADDRESS_BYTES = 1, 3, {1: 4, 4: 16}


class GuardingProxy:
    def __init__(self, guard: Guard) -> None:
        self.refusals: dict[str, Problem] = {}  # by host
        self._guard, self._allowance = guard, MOST_BYTES
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        self._tasks.add(task := asyncio.create_task(self._serve(reader, writer)))
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError):
            host, port = await _destination(reader, writer)
            try:
                far_reader, far_writer = await self._connect(host, port)
            except Problem as problem:
                self.refusals[host] = problem
                writer.write(_REFUSED)
                return
            with closing(far_writer):
                writer.write(_CONNECTED)
                await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _connect(self, host: str, port: int) -> tuple[StreamReader, StreamWriter]:
        reason = ""
        for address in await self._guard.addresses(host, port):
            try:
                async with asyncio.timeout(CONNECT_SECONDS):
                    return await asyncio.open_connection(address, port)
            except OSError as error:
                reason = str(error) or type(error).__name__
        raise Problem("integrations.unreachable", host=host, reason=reason)

    async def _copy(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            while self._allowance > 0 and (data := await reader.read(65536)):
                self._allowance -= len(data)
                writer.write(data)
                await writer.drain()


async def _destination(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(_NO_LOGIN)
    version, command, _, kind = await reader.readexactly(4)
    if version != 5 or command != _CONNECT or kind not in (_NAME, *_ADDRESS_BYTES):
        raise ValueError("not a SOCKS5 connection request")
    if kind == _NAME:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode("ascii")
    else:
        host = str(ip_address(await reader.readexactly(_ADDRESS_BYTES[kind])))
    return host, int.from_bytes(await reader.readexactly(2))
