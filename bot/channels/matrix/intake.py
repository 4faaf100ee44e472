"""Turning a room's messages and reactions into ours, and leaving out what is not said to the bot."""

import json
import re
from dataclasses import replace

from bot.channels.matrix.api import Api
from bot.channels.matrix.content import VARIATION
from bot.channels.matrix.events import Content, Event
from bot.channels.matrix.memory import Memory
from bot.channels.matrix.settings import PLATFORM
from bot.domain.chat import Address, Attachment, Inbound, Origin, Sender

ENCRYPTED = "m.room.encrypted"
# Its download fails, so the sender is told why, in their language and only if they are admitted.
UNREADABLE = Attachment("message", "text/plain", 0, "")

_FILES = ("m.file", "m.image", "m.audio", "m.video")
_QUOTE = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n")  # older clients start a reply with what it answers


class Intake:
    def __init__(self, api: Api, memory: Memory) -> None:
        self._api, self._memory = api, memory

    async def read(self, room: str, event: Event) -> Inbound | None:
        if event.sender == self._api.me:
            return None
        members = self._api.room(room).users
        sender = Sender(PLATFORM, event.sender, self._name(room, event.sender))
        private = set(members) == {self._api.me, event.sender}
        address = Address(PLATFORM, room, event.thread)
        inbound = Inbound(event.event_id, address, sender, event.origin_server_ts / 1000, private=private)
        if event.type == "m.reaction":
            return await self._tap(inbound, event)
        if event.type == ENCRYPTED and private:
            return replace(inbound, attachments=(UNREADABLE,))
        return await self._message(inbound, event) if event.type == "m.room.message" else None

    async def _tap(self, inbound: Inbound, event: Event) -> Inbound | None:
        relation = event.content.relation
        if relation.rel_type != "m.annotation":
            return None
        target = await self._fetch(inbound, relation.event_id)
        offered = {key.replace(VARIATION, ""): data for key, data in target.content.buttons.items()}
        data = offered.get(relation.key.replace(VARIATION, ""))
        if not data or target.sender != self._api.me:  # somebody else's message could put any label on our data
            return None
        return replace(inbound, address=replace(inbound.address, thread=target.thread), tap=data)

    async def _message(self, inbound: Inbound, event: Event) -> Inbound | None:
        content, relation, thread = event.content, event.content.relation, event.thread
        if relation.rel_type == "m.replace" or content.new:
            original = await self._fetch(inbound, relation.event_id)
            if not content.new or original.sender != event.sender:
                return None
            content, thread, inbound = content.new, original.thread, replace(inbound, origin=Origin.EDITED)
        if content.msgtype not in ("m.text", *_FILES):  # bots speak in notices, and must not answer each other
            return None
        files = (_attachment(content),) if content.msgtype in _FILES else ()
        words = "" if files and content.filename in ("", content.body) else _QUOTE.sub("", content.body)
        text, mention = self._without_name(inbound.address.chat, words.strip())
        answered = await self._fetch(inbound, "" if relation.is_falling_back else relation.reply.event_id)
        under_ours = (await self._fetch(inbound, thread)).sender == self._api.me
        called = mention or text.startswith("/") or self._api.me in (answered.sender, *content.mentions.user_ids)
        following = (under_ours or thread in self._memory.threads) and not content.mentions.user_ids
        if not (inbound.private or called or following) or not (text or files or mention):
            return None
        if under_ours:  # an answer to that message, in the conversation that it belongs to
            thread = ""
        elif thread:
            self._memory.join(thread)
        address, quoted = replace(inbound.address, thread=thread), answered.content.body
        return replace(inbound, address=address, text=text, mention=mention, attachments=files, quoted=quoted)

    def _without_name(self, room: str, text: str) -> tuple[str, bool]:
        """Clients write a mention as the display name or the id. The flag says whether the text began with one."""
        me = self._api.me
        names = "|".join(map(re.escape, filter(None, (self._name(room, me), me[1:].partition(":")[0]))))
        found = re.match(rf"(?:{re.escape(me)}|@?(?:{names}))(?:[:,]?(?:\s+|$))", text, re.IGNORECASE)
        return (text[found.end() :], True) if found else (text, False)

    def _name(self, room: str, user: str) -> str:
        member = self._api.room(room).users.get(user)
        return (member and member.display_name) or ""

    async def _fetch(self, inbound: Inbound, event: str) -> Event:
        return Event.model_validate(await self._api.fetch(inbound.address.chat, event) if event else {})


def _attachment(content: Content) -> Attachment:
    info, ref = content.info, json.dumps(content.file or {"url": content.url})
    media_type, size = (info and info.mimetype) or "application/octet-stream", info.size if info else 0
    return Attachment(content.filename or content.body, media_type, size or 0, ref, voice=content.voice is not None)
