"""What we ask Slack about people and threads, remembered so that acknowledgements stay quick."""

import asyncio
import logging
import re
import time
from collections.abc import Sequence
from typing import Any, TypeVar

from bot.bus.channel import RetryLater
from bot.channels.slack import blocks, markup
from bot.channels.slack.api import Api, Refused
from bot.channels.slack.payloads import Message
from bot.domain.chat import Address, Sender

log = logging.getLogger(__name__)

PLATFORM = "slack"
MOST_REMEMBERED = 10_000
PROFILE_WAIT_SECONDS = 0.5
PROFILE_SECONDS = 3600
SUBJECT_WAIT_SECONDS = 0.7
STRANGE_THREAD_SECONDS = 30  # short, because another instance may join the thread meanwhile
MOST_COLLEAGUES = 30
_CALLED = re.compile(r"^([^\W\d_]+)[,:]\s|,\s([^\W\d_]+)\?$")

Key = TypeVar("Key")
Value = TypeVar("Value")


def is_direct(chat: str) -> bool:
    return chat.startswith("D")


def remember(memory: dict[Key, Value], key: Key, value: Value) -> None:
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > MOST_REMEMBERED:
        del memory[next(iter(memory))]


class People:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[str, Sender] = {}
        self._lookups: dict[str, tuple[float, asyncio.Task[None]]] = {}
        self.direct_chats: dict[str, str] = {}  # by user: their chat with the bot

    async def sender(self, user: str) -> Sender:
        """Without name and locale if Slack is slow to give them; the next message then has them."""
        now = time.monotonic()
        lookup = self._lookups.get(user)
        if not lookup or now - lookup[0] > (PROFILE_SECONDS if user in self._known else 60):
            remember(self._lookups, user, lookup := (now, asyncio.create_task(self._look_up(user))))
        started, task = lookup
        if user not in self._known and not task.done():
            await asyncio.wait([task], timeout=max(0, started + PROFILE_WAIT_SECONDS - now))
        return self._known.get(user, Sender(PLATFORM, user))

    async def direct_chat(self, user: str) -> str | None:
        if user not in self.direct_chats:
            try:
                opened = await self._api.call(self._api.web.conversations_open, users=user)
            except (Refused, RetryLater) as trouble:
                log.warning("Slack opens no chat with %s, which takes the scope im:write: %s", user, trouble)
                return None
            remember(self.direct_chats, user, opened["channel"]["id"])
        return self.direct_chats[user]

    async def is_spoken_to(self, text: str, team: Sequence[str]) -> bool:
        """Whether the words call a colleague by name, as in "Alice, …". A name may take an ending, as in Czech."""
        if not (found := _CALLED.search(text.strip())):
            return False
        await asyncio.gather(*(self.sender(user) for user in team[:MOST_COLLEAGUES] if user != "*"))
        word = (found[1] or found[2]).casefold()
        names = {name for each in self._known.values() for name in each.name.casefold().split()[:1]}
        return any(word.startswith(name[: max(3, len(name) - 2)]) and 0 <= len(word) - len(name) <= 2 for name in names)

    def close(self) -> None:
        for _, task in self._lookups.values():
            task.cancel()

    async def _look_up(self, user: str) -> None:
        try:
            found = (await self._api.call(self._api.web.users_info, user=user, include_locale=True)).get("user", {})
        except (RetryLater, Refused) as trouble:
            log.warning("Slack gave no name for %s: %s", user, trouble)
            return
        name = found.get("profile", {}).get("display_name") or found.get("real_name") or found.get("name", "")
        remember(self._known, user, Sender(PLATFORM, user, name, found.get("locale", "")))


class Threads:
    """Which channel threads the bot takes part in. Slack's history is the record, so a restart forgets nothing."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._ours: dict[Address, Address] = {}
        self._strange_until: dict[Address, float] = {}

    def join(self, thread: Address) -> Address:
        remember(self._ours, thread, self._ours.get(thread, thread))
        return self._ours[thread]

    async def conversation(self, thread: Address) -> Address | None:
        """Where a reply in the thread belongs, or None if the bot has no part in it. Raises RetryLater."""
        if thread not in self._ours and self._strange_until.get(thread, 0) < time.monotonic():
            if found := await self._read(thread):
                remember(self._ours, thread, found)
            else:
                remember(self._strange_until, thread, time.monotonic() + STRANGE_THREAD_SECONDS)
        return self._ours.get(thread)

    async def subject(self, thread: Address) -> str:
        """The message that a thread hangs under, such as an alert or a card. Empty once the bot has replied there."""
        api = self._api
        try:
            async with asyncio.timeout(SUBJECT_WAIT_SECONDS):
                page = await api.call(api.web.conversations_replies, channel=thread.chat, ts=thread.thread, limit=200)
            first, *replies = map(Message.model_validate, page.get("messages", ()))
        except (RetryLater, Refused, TimeoutError, ValueError) as trouble:
            log.warning("The start of the thread %s can't be read: %r", thread.key, trouble)
            return ""
        if page.get("has_more") or any(reply.user == api.me.user for reply in replies):
            return ""
        return markup.whole(first)

    async def _read(self, thread: Address) -> Address | None:
        api, cursor = self._api, None
        while cursor != "":
            try:
                page = await api.call(
                    api.web.conversations_replies, channel=thread.chat, ts=thread.thread, limit=200, cursor=cursor
                )
            except Refused as refusal:
                log.warning("Slack doesn't show the thread %s: %s", thread.key, refusal)
                return None
            for message in page.get("messages", ()):
                if message.get("user") == api.me.user:
                    return Address(PLATFORM, thread.chat) if _is_top_level(message) else thread
                if markup.mentions(message.get("text") or "", api.me):
                    return thread
            cursor = page.get("response_metadata", {}).get("next_cursor") or ""
        return None


def _is_top_level(message: dict[str, Any]) -> bool:
    return any(block.get("block_id") == blocks.TOP_LEVEL for block in message.get("blocks") or ())
