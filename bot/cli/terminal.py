"""The bot with a terminal as its only channel."""

import asyncio
import io
import signal
import sys

from bot.app import App
from bot.channels.terminal.channel import Screen, TerminalChannel
from bot.channels.terminal.seat import Seat
from bot.config.schema import Config
from bot.telemetry import logs

LONGEST_LOG_BYTES = 5_000_000


class Session:
    def __init__(self, config: Config, seat: Seat, screen: Screen) -> None:
        self.channel = TerminalChannel(seat, screen, lambda: self.app.is_busy(seat.address))
        self.app: App = App(config, [self.channel])
        log = seat.folder / "planbot.log"
        if log.exists() and log.stat().st_size > LONGEST_LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
        logs.set_up(config.telemetry, self.app.services.masker.mask, log)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")

    async def serve(self) -> int:
        """Returns an exit code. Ctrl-C stops the work in hand; after any other signal it waits for the next start."""
        loop, leave, code = asyncio.get_running_loop(), asyncio.Event(), 0
        stopping: list[asyncio.Task[None]] = []

        def signalled(number: int) -> None:
            nonlocal code
            code = 128 + number
            if number == signal.SIGINT and not stopping:
                stopping.append(asyncio.create_task(self._stop(leave)))
            else:
                leave.set()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, signalled, number)
        await self.app.serve(leave)
        return code

    async def _stop(self, leave: asyncio.Event) -> None:
        try:
            await self.channel.interrupt()
        finally:
            leave.set()
