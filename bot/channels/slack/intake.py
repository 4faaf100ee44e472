"""Turning Slack's events, commands and taps into stored messages. Slack gets its acknowledgement on return."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

import aiohttp

from bot.bus.channel import Reception, RetryLater
from bot.channels.slack import blocks, markup
from bot.channels.slack.api import Api, Refused
from bot.channels.slack.directory import PLATFORM, People, Threads, is_direct, remember
from bot.channels.slack.payloads import (
    Command,
    HomeEvent,
    Message,
    MessageEvent,
    SharedFile,
    StopEvent,
    Submission,
    Tap,
)
from bot.channels.slack.progress import Progress, Reader
from bot.domain.chat import Address, Attachment, Inbound, Origin, Sender
from bot.i18n.texts import Texts

log = logging.getLogger(__name__)

CALL_SECONDS = 1.5  # of the three that Slack waits for an acknowledgement
FROM_PEOPLE = (None, "file_share", "thread_broadcast", "me_message")
GROUP_CHAT = "mpdm-"  # how the name of a direct message among several people begins
NOT_INVITED = ("not_in_channel", "channel_not_found")


class Intake:
    def __init__(self, api: Api, progress: Progress, team: Sequence[str]) -> None:
        self._api, self._progress, self._team = api, progress, team
        self.people, self.threads = People(api), Threads(api)
        self.readers: dict[Address, Reader] = {}
        self._latest: dict[tuple[str, str], Address] = {}  # by chat and user
        self._commands: dict[str, tuple[str, Sender]] = {}  # by chat: where its last slash command takes an answer
        self._in_order: WeakValueDictionary[Address, asyncio.Lock] = WeakValueDictionary()

    async def message(self, event: MessageEvent, reception: Reception) -> None:
        if not (message := _written(event)) or message.user in ("", "USLACKBOT", self._api.me.user):
            return
        thread = message.thread or ("" if is_direct(event.channel) else message.ts)
        place = Address(PLATFORM, event.channel, thread)
        if is_direct(place.chat):
            remember(self.people.direct_chats, message.user, place.chat)
        # A look-up for one message must not let the next overtake it.
        async with self._in_order.setdefault(place, asyncio.Lock()):
            if address := await self._conversation(message, place):
                sender, files = await asyncio.gather(self.people.sender(message.user), self._files(message))
                inbound = self._inbound(message, address, sender, files)
                if message.thread and address.thread and address not in self.readers and not inbound.quoted:
                    inbound = replace(inbound, quoted=await self.threads.subject(address))
                if inbound.text or inbound.attachments:
                    await self._store(inbound, reception, message.team, message.ts)

    async def command(self, command: Command, reception: Reception) -> blocks.Json:
        """Returns what Slack should show in answer."""
        chat, sender = command.channel_id, await self.people.sender(command.user_id)
        text = markup.command(f"{command.command} {markup.unescape(command.text)}".strip())
        address = Address(PLATFORM, chat)
        try:
            async with asyncio.timeout(CALL_SECONDS):
                address = await self._place_for(command, text, sender)
        except Refused as refusal:
            if refusal.code in NOT_INVITED:
                return {"text": self._invitation(sender)}
        except (RetryLater, TimeoutError) as trouble:
            log.warning("A command stays at the top level of %s: %r", chat, trouble)
        remember(self._commands, address.chat, (command.response_url, sender))
        await self._store(Inbound(command.trigger_id, address, sender, time.time(), text), reception, command.team_id)
        if address.chat != chat:
            return {"text": blocks.escape(_texts(sender).plain("slack.answered_directly", name=self._api.me.name))}
        # Slack hides a command unless told to leave it in the chat.
        return {} if address.thread else {"response_type": "in_channel"}

    async def tap(self, tap: Tap, reception: Reception) -> None:
        action, address = tap.actions[0], Address(PLATFORM, tap.channel, tap.message.thread)
        data = action.value
        if action.action_id.startswith(blocks.ASK):
            data, question = json.loads(action.value)
            view = blocks.dialog(action.label, question, json.dumps([address.key, data]))
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    await self._api.call(self._api.web.views_open, trigger_id=tap.trigger_id, view=view)
                return
            except (RetryLater, Refused, TimeoutError) as trouble:
                log.warning("A dialog did not open, so its button counts as a plain tap: %r", trouble)
        sender = await self.people.sender(tap.user)
        tap_id = f"{address.chat}:tap:{sender.id}:{action.action_ts}"
        await self._store(
            Inbound(tap_id, address, sender, float(action.action_ts), tap=data), reception, ts=tap.message.ts
        )

    async def submission(self, submission: Submission, reception: Reception) -> None:
        view, sender = submission.view, await self.people.sender(submission.user)
        key, data = json.loads(view.private_metadata)
        text = view.values[blocks.ANSWER][blocks.ANSWER].value or ""
        await self._store(Inbound(view.id, Address.parse(key), sender, time.time(), text, tap=data), reception)

    async def stop(self, event: StopEvent, reception: Reception) -> None:
        address = self._progress.shown_in(Address(PLATFORM, event.channel, event.thread_ts))
        sender = await self.people.sender(event.user)
        stop_id = f"{event.channel}:stop:{event.event_ts}"
        await self._store(Inbound(stop_id, address, sender, float(event.event_ts), "/stop"), reception)
        self._progress.stopped(address)

    async def home(self, event: HomeEvent, reception: Reception) -> None:
        if event.tab != "home":
            return
        sender = await self.people.sender(event.user)
        overview = await reception.overview(sender)
        view = blocks.home(overview) if overview else blocks.closed_home(_texts(sender), sender.id)
        with contextlib.suppress(RetryLater, Refused, TimeoutError):  # the next visit tries again
            async with asyncio.timeout(CALL_SECONDS):
                await self._api.call(self._api.web.views_publish, user_id=sender.id, view=view)

    async def ask_for_invitation(self, chat: str) -> None:
        """If a slash command came from a chat where the bot can't write, tell its sender so."""
        if (command := self._commands.pop(chat, None)) and self._api.is_slack(command[0]):
            with contextlib.suppress(aiohttp.ClientError, OSError):
                (await self._api.session.post(command[0], json={"text": self._invitation(command[1])})).release()

    async def _conversation(self, message: Message, place: Address) -> Address | None:
        if is_direct(place.chat):
            return place
        text = message.text or ""
        mentioned = markup.mentions(text, self._api.me)
        if mentioned and message.parent_user_id != self._api.me.user:
            return self.threads.join(place)
        if not mentioned and (not message.thread or markup.addresses_somebody(text)):
            return None
        # If Slack doesn't answer, neither do we, and it delivers the event again.
        async with asyncio.timeout(CALL_SECONDS):
            address = await self.threads.conversation(place) or (self.threads.join(place) if mentioned else None)
        return None if address and not mentioned and await self.people.is_spoken_to(text, self._team) else address

    async def _files(self, message: Message) -> tuple[Attachment, ...]:
        files = [*message.files, *(file for each in message.shares for file in each.files)]
        async with asyncio.timeout(CALL_SECONDS):  # or Slack delivers the event again
            return tuple(map(_attachment, await asyncio.gather(*map(self._described, files))))

    async def _described(self, file: SharedFile) -> SharedFile:
        """In a channel shared with another organisation, an event gives only a file's id."""
        if file.file_access != "check_file_info":
            return file
        try:
            answer = await self._api.call(self._api.web.files_info, file=file.id)
        except Refused as refusal:
            log.warning("Slack doesn't describe the file %s: %s", file.id, refusal)
            return file
        return SharedFile.model_validate(answer.get("file", file))

    def _inbound(self, message: Message, address: Address, sender: Sender, files: tuple[Attachment, ...]) -> Inbound:
        text, mention = markup.words(markup.with_emoji(message), self._api.me)
        text = "\n".join(filter(None, (text, *markup.tables(message))))
        shared = "\n\n".join(markup.unescape(each.text) for each in message.shares if each.text)
        edit = message.edited
        return Inbound(
            id=f"{address.chat}:{message.ts}" + (f":{edit.ts}" if edit else ""),
            address=address,
            sender=sender,
            sent_at=float(edit.ts if edit else message.ts),
            text=text or shared or ("/help" if mention and not files else ""),
            mention=mention and bool(text),
            origin=Origin.EDITED if edit else Origin.FORWARDED if message.shares else Origin.TYPED,
            attachments=files,
            quoted=shared if text else "",
        )

    async def _place_for(self, command: Command, text: str, sender: Sender) -> Address:
        """Slash commands also come from people's chats with each other, where the bot can't write."""
        here = Address(PLATFORM, command.channel_id)
        if not is_direct(here.chat):
            try:
                return await self._thread_for(text, here, sender)
            except Refused as refusal:
                if refusal.code not in NOT_INVITED or not command.channel_name.startswith(GROUP_CHAT):
                    raise
        return Address(PLATFORM, await self.people.direct_chat(sender.id) or here.chat)

    async def _thread_for(self, text: str, channel: Address, sender: Sender) -> Address:
        """A slash command has no thread, so an opening message makes one. But a new thread has nothing to stop."""
        if text.lower() == "/stop" and (latest := self._latest.get((channel.chat, sender.id))):
            return latest
        line = _texts(sender)("slack.opening", name=sender.name or sender.id, command=text[:2000])
        content = blocks.opening(line) | blocks.AS_WRITTEN
        answer = await self._api.call(self._api.web.chat_postMessage, channel=channel.chat, **content)
        return self.threads.join(replace(channel, thread=answer.get("ts", "")))

    async def _store(self, inbound: Inbound, reception: Reception, team: str | None = None, ts: str = "") -> None:
        address, user = inbound.address, inbound.sender.id
        reader = Reader(user, team or self._api.me.team, _texts(inbound.sender))
        remember(self.readers, address, reader)
        self._progress.asked(address, ts)
        remember(self._latest, (address.chat, user), address)
        await reception.receive([replace(inbound, private=is_direct(address.chat))])

    def _invitation(self, sender: Sender) -> str:
        return blocks.escape(_texts(sender).plain("slack.invite", name=self._api.me.name))


def _written(event: MessageEvent) -> Message | None:
    """What a person wrote or rewrote. A link's preview and a new reply count arrive as changes too."""
    message: Message = event
    if event.subtype == "message_changed":
        before, after = event.previous_message, event.message
        if not after or not after.edited or (before and before.text == after.text):
            return None
        message = after
    return message if message.subtype in FROM_PEOPLE and not message.bot_id else None


def _attachment(file: SharedFile) -> Attachment:
    link = file.url_private_download or file.url_private
    media_type = file.mimetype or "application/octet-stream"
    return Attachment(file.name or file.id, media_type, file.size, link, voice=file.subtype == "slack_audio")


def _texts(sender: Sender) -> Texts:
    return Texts(sender.locale.partition("-")[0] or "en", PLATFORM)
