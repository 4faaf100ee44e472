"""One bot with a fresh home, between fresh fakes."""

import asyncio
import contextlib
import resource
import signal
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.install import CACHE
from benchmarks.peers.process import Process
from benchmarks.peers.services import Model, Telegram, refuse, serving

PATIENCE_SECONDS = 90


class BotFailed(Exception):
    pass


@dataclass
class Lab:
    home: Path
    telegram: Telegram
    model: Model
    bot: Process

    async def start(self):
        self.telegram.polled.clear()
        await self.bot.start()
        await self.expect(asyncio.create_task(self.telegram.polled.wait()), "never polled")

    async def warm_up(self):
        await self.start()
        await self.ask(1)
        await asyncio.sleep(1)

    async def ask(self, chat):
        """Seconds until the chat shows the answer."""
        sent = time.monotonic()
        _, answer = self.telegram.ask(chat)
        return await self.expect(answer, "gave no answer") - sent

    async def ask_at_once(self, chats, cap):
        """Seconds until the last answer or the cap, and how many were answered by then."""
        sent = time.monotonic()
        answers = [self.telegram.ask(chat)[1] for chat in chats]
        await self.wait(asyncio.gather(*answers), cap)
        times = [answer.result() - sent for answer in answers if answer.done()]
        return max(times) if len(times) == len(answers) else cap, len(times)

    async def expect(self, future, complaint):
        if not await self.wait(future, PATIENCE_SECONDS):
            raise self._failure(complaint)
        return future.result()

    async def wait(self, future, seconds):
        await asyncio.wait([future, self.bot.ended], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if self.bot.ended.done():
            raise self._failure(f"ended with status {self.bot.ended.result()}")
        return future.done()

    def _failure(self, complaint):
        return BotFailed(f"The bot {complaint}. Its log ends:\n{self.bot.log.read_text(errors='replace')[-2000:]}")


@contextlib.asynccontextmanager
async def laboratory(configure):
    """`configure` is one of `BOTS`. The home is in the cache folder, as /tmp may be memory, where commits are free."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    CACHE.mkdir(parents=True, exist_ok=True)
    telegram, model = Telegram(), Model()
    async with contextlib.AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="home-", dir=CACHE)))
        telegram_url, model_url, proxy_url = [
            await stack.enter_async_context(serving(handler)) for handler in (telegram.handle, model.handle, refuse)
        ]
        command, environment = configure(home, telegram_url, model_url)
        proxy = {"HTTP_PROXY": proxy_url, "HTTPS_PROXY": proxy_url, "NO_PROXY": "127.0.0.1,localhost"}
        bot = Process(command, home, proxy | environment)
        stack.push_async_callback(bot.kill)
        yield Lab(home, telegram, model, bot)


def run(main):
    """`asyncio.run`, ending the bots on SIGTERM and SIGHUP as on Ctrl-C. They have sessions of their own."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        return asyncio.run(main)
    except KeyboardInterrupt:
        raise SystemExit("Stopped.") from None
