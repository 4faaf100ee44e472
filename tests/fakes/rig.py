"""A whole bot in this process, between a fake Telegram and a scripted model. The `bot` fixture gives one."""

import asyncio
import contextlib
import json
import time

from bot.app import App, platforms
from bot.bus import jobs
from bot.config.load import load_config
from bot.plans import ledger
from tests.fakes.databases import url_for
from tests.fakes.model import FakeModel, call
from tests.fakes.telegram import FakeTelegram
from tests.fakes.waiting import until

ALWAYS = dict.fromkeys(("terminal", "write", "delete", "network", "remote"), "always")


def plan(slug, *steps, checks=None, tool="create_plan", **more):
    checks = [{"text": "Look.", "command": "true"}] if checks is None else checks
    more = {"title": slug.replace("-", " ").capitalize(), "context": "It was asked for."} | more
    return call(tool, slug=slug, steps=steps, verification=checks, **more)


class Rig:
    """`replies`, `subagent_replies` and `side_replies` are the model's next answers, in order.

    A reply is text, a `Reply`, or a function of the request.
    """

    def __init__(self, home, telegram: FakeTelegram, model: FakeModel):
        self.telegram, self.model, self.home = telegram, model, home
        self.workspace, self.server = home / "workspace", home / "server"
        self.workspace.mkdir()
        self.server.mkdir()
        self.replies, self.subagent_replies, self.side_replies = [], [], []
        self.app = self._serving = None
        model.script = self._answer

    def _answer(self, request):
        if not request.tool_names:
            reply = self.side_replies.pop(0) if self.side_replies else "run"  # a judge on the dangerous side
        else:
            queue = self.replies if "ask_user" in request.tool_names else self.subagent_replies
            reply = queue.pop(0) if queue else "Nothing more."
        return reply(request) if callable(reply) else reply

    def configure(self, **settings):
        defaults = {"workspace": str(self.workspace), "state_dir": str(self.home / "state")}
        defaults |= {"model": self.model.config(), "telegram": self.telegram.config(), "timezone": "Europe/Prague"}
        defaults |= {"database": url} if (url := url_for(self.home)) else {}
        (self.home / "config.yaml").write_text(json.dumps(defaults | settings))
        return self.home / "config.yaml"

    async def start(self, **settings):
        if settings or not (self.home / "config.yaml").exists():
            self.configure(**settings)
        config = load_config(self.home / "config.yaml")
        self.app = App(config, platforms(config))
        self._serving = asyncio.create_task(self.app.serve(asyncio.Event()))
        await until(lambda: self.telegram.listening or "telegram" not in config.platforms or self._serving.done())
        if self._serving.done():
            self._serving.result()
        return self

    async def stop(self):
        """Abruptly: work in hand is cut off where it stands."""
        if self._serving:
            self._serving.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self._serving
            self._serving = None
            await until(lambda: not self.telegram.listening)

    async def restart(self, **settings):
        await self.stop()
        await self.start(**settings)

    async def do(self, work, *arguments, **named):
        return await self.app.services.database.do(work, *arguments, **named)

    async def settle(self, seconds=60):
        """Wait until every message is taken in, and only what waits for a person or a time is left."""
        deadline = time.monotonic() + seconds
        while True:
            taken_in = not self.telegram.pending
            busy = [job for job in await self.app.services.database.read(jobs.waiting) if job.due < time.time() + 30]
            if taken_in and not busy:
                return
            assert time.monotonic() < deadline, f"still busy with {busy}"
            await asyncio.sleep(0.02)

    async def say(self, text, *replies, chat=1, thread=None, **fields):
        """Returns the bot's new messages, once it has come to rest."""
        return await self._after(
            lambda: self.telegram.say(text, chat=chat, thread=thread, **fields), replies, chat, thread
        )

    async def tap(self, message, label, *replies, user=None, thread=None):
        return await self._after(lambda: self.telegram.tap(message, label, user=user), replies, message.chat, thread)

    async def _after(self, action, replies, chat, thread):
        self.replies[:] = replies
        before = len(self.telegram.messages(chat, thread))
        action()
        await self.settle()
        return Said(self.telegram.messages(chat, thread)[before:])

    async def propose(self, slug="record", *steps, text="/plan record a run", **fields):
        """Have a plan made, by default of two counted steps, and return its card."""
        said = await self.say(text, plan(slug, *(steps or (self.counted(), self.counted("other")))), **fields)
        assert said.last.buttons, said.text
        return said.last

    def counted(self, name="ran"):
        return {"text": "Record the run.", "command": f"echo x >> {self.server / name}"}

    def count(self, name="ran"):
        file = self.server / name
        return len(file.read_text().split()) if file.exists() else 0

    async def state(self, slug="record"):
        return (await self.do(ledger.get, slug)).state

    def chat(self, chat=1, thread=None):
        return Said(self.telegram.messages(chat, thread))

    def model_saw(self, *roles):
        return "\n".join(text for request in self.model.requests for text in request.texts(*roles))

    @property
    def last_results(self):
        return self.model.requests[-1].tool_results


class Said(list):
    @property
    def text(self):
        return "\n".join(message.text for message in self)

    @property
    def last(self):
        return self[-1]

    @property
    def file(self):
        return next(message.file for message in self if message.file)

    def offering(self, label):
        return next(message for message in reversed(self) if label in message.buttons)


@contextlib.asynccontextmanager
async def rigged(home):
    async with FakeTelegram() as telegram, FakeModel() as model:
        rig = Rig(home, telegram, model)
        try:
            yield rig
        finally:
            await rig.stop()
        assert not model.rejected
