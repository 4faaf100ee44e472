"""Three people, a bot and a host. It acts for the people, and notes in a history all that can be seen from outside."""

import asyncio
import contextlib
import re
import time

from bot.bus import jobs
from bot.runs.work import Advance
from tests.fakes.waiting import until
from tests.interleaving.history import APPROVERS, EVERYONE, GROUP, SLUGS, History, Lull, Read, Sent
from tests.interleaving.host import Host

BUTTONS = {
    "Run now": {"run", "approve"},
    "Save for later": {"approve"},
    "Continue": {"go on", "undo"},  # an undo that ended early offers these too
    "Retry": {"go on", "undo"},
    "Skip": {"go on", "undo"},
    "Run anyway": {"go on"},
    "Put the changes back": {"go on"},
    "Undo": {"undo"},
    "Undo the run before": {"undo"},
    "Look again": set(),
    "Leave it": set(),
    "Cancel": set(),
    "Stop": set(),
}
PATIENCE_SECONDS = 120


class Scene:
    def __init__(self, bot, hosts):
        self.bot, self._hosts = bot, hosts
        self.host, self.history = Host(bot.server, next(iter(hosts), "")), History(two_person=bool(hosts))
        self.lists, self._watchers = (), []
        (bot.workspace / "plans").mkdir()
        for slug in SLUGS:
            self.edit(slug, "")

    async def restart(self, allowed=EVERYONE, approvers=APPROVERS):
        await self.stop()
        self.history.starts.append((time.time(), approvers))
        self.lists = allowed, approvers
        telegram = self.bot.telegram.config(allow=allowed, approvers=approvers)
        await self.bot.start(
            telegram=telegram, hosts=self._hosts, language="en", limits={"messages_per_minute": 10_000}
        )
        self._watchers = [asyncio.create_task(self._watch_queue()), asyncio.create_task(self._watch_files())]

    async def stop(self):
        watchers, self._watchers = self._watchers, []
        for watcher in watchers:
            watcher.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await watcher
        await self.bot.stop()
        self.host.look_at_files()

    def note(self, action):
        """Those without a name only set the scene, and are not counted."""
        self.history.actions += [(time.time(), action)] if action else []

    def edit(self, slug, action="edit"):
        self.note(action)
        edition, draft = len(self.history.edits) + 1, self.bot.home / "draft"
        draft.write_text(self.host.plan(slug, edition))
        draft.replace(self.bot.workspace / "plans" / f"{slug}.md")
        self.history.edits.append((time.time(), slug, edition))

    def say(self, action, person, chat, words, means=(), slug=""):
        self.note(action)
        self.history.sent.append(Sent(time.time(), person, chat, words, set(means), slug))
        if chat == GROUP and not words.startswith("/"):
            words = f"@ourbot {words}"
        self.bot.telegram.say(re.sub(r"^/\w+", r"\g<0>@ourbot", words), chat=chat, user=person)

    def tap(self, action, person, message, label):
        self.note(action)
        under = message.versions[0]
        slug = next((slug for slug in SLUGS if slug in under), "")
        self.history.sent.append(Sent(time.time(), person, message.chat, f"[{label}]", BUTTONS[label], slug, under))
        self.bot.telegram.tap(message, label, user=person)

    def messages(self, chats=(*EVERYONE, GROUP)):
        """Newest first."""
        return sorted((each for chat in chats for each in self.bot.chat(chat)), key=lambda each: -each.id)

    async def wait(self, what):
        """For some seconds, for an `answer`, for a `step` to be in flight, or for all to `rest` that is not held.

        `held` and `quiet` have no such way out: a step is at its gate, or nothing is at work in the bot or on the host.
        """
        since, lulls = time.time(), self.history.lulls

        def reached():
            for watcher in self._watchers:
                assert not watcher.done(), watcher.exception()
            answered = lulls and lulls[-1].start > since
            idle = answered and lulls[-1].idle
            match what:
                case "answer":
                    return answered
                case "step":
                    return idle or self.host.at_work()
                case "rest":
                    return idle or (answered and self.host.is_holding())
                case "held":
                    assert self.host.is_holding() or not idle, f"an approved plan did not run\n{self.so_far()}"
                    return self.host.is_holding()
            return idle and not self.host.at_work()

        if isinstance(what, str):
            await until(reached, PATIENCE_SECONDS, self.so_far)
        elif what:
            await asyncio.sleep(what)

    def so_far(self):
        self.host.look_at_files()
        self.history.attempts = self.host.attempts()
        self.history.read = [Read(each.at, each.chat, each.versions[0]) for each in reversed(self.messages())]
        return self.history

    async def _watch_queue(self):
        """The queue tells only when the bot is through with a message, as in `Rig.settle`, never what came of it."""
        while True:
            start, taken_in = time.time(), not self.bot.telegram.pending
            busy = [job for job in await self.bot.do(jobs.waiting) if job.due < start + 30]
            if taken_in and all(job.holds(Advance) for job in busy):
                self.history.lulls.append(Lull(start, time.time(), idle=not busy))
            await asyncio.sleep(0.02)

    async def _watch_files(self):
        while True:
            self.host.look_at_files()
            await asyncio.sleep(0.01)
