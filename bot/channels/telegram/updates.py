"""Reading one raw update: who said what, and whether it was meant for us."""

import hashlib
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass

from bot.channels.telegram.driver import Json
from bot.channels.telegram.entities import all_blocks, as_markdown, marked_up
from bot.domain.chat import Address, Attachment, Inbound, Origin, Sender

PLATFORM = "telegram"
WANTED = ["message", "edited_message", "callback_query", "stopped_message_generation"]

_COMMAND = re.compile(r"/([A-Za-z0-9_-]+)(?:@(\w+))?(?=\s|$)")
_FILES = {
    "document": ("file", "application/octet-stream"),
    "photo": ("photo.jpg", "image/jpeg"),
    "voice": ("voice.ogg", "audio/ogg"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
}
_UNREADABLE = ("sticker", "location", "contact", "poll", "dice", "story", "checklist", "rich_message")
ALBUM = "album"  # our own field of a message: the album's other messages


@dataclass(frozen=True)
class Identity:
    id: int
    username: str


@dataclass(frozen=True)
class Move:
    old: str
    new: str


def read(update: Json, me: Identity, tapped_at: float, our_albums: Container[str] = ()) -> Inbound | Move | None:
    """None for what is not for us. Raises whatever a malformed update leads to."""
    if query := update.get("callback_query"):
        return _tap(query, me, tapped_at)
    if stopped := update.get("stopped_message_generation"):
        return _stop(stopped, f"{me.id}:stop:{update['update_id']}", tapped_at)
    if not (message := update.get("message") or update.get("edited_message")):
        return None
    chat = _address(message).chat
    if new := message.get("migrate_to_chat_id"):
        return Move(chat, str(int(new)))
    if old := message.get("migrate_from_chat_id"):
        return Move(str(int(old)), chat)
    # An anonymous admin's message names a placeholder bot as its author.
    if message.get("is_automatic_forward") or ("sender_chat" not in message and message["from"].get("is_bot")):
        return None
    return _message(message, me, edited="edited_message" in update, ours=album_of(update) in our_albums)


def _tap(query: Json, me: Identity, tapped_at: float) -> Inbound | None:
    if query["from"].get("is_bot") or not (query.get("data") and query.get("message")):
        return None
    return Inbound(
        id=f"{me.id}:tap:{query['id']}",
        address=_address(query["message"]),
        sender=_sender(query["from"]),
        sent_at=tapped_at,
        tap=_clean(query["data"]),
        private=query["message"]["chat"]["type"] == "private",
    )


def _stop(stopped: Json, stop_id: str, tapped_at: float) -> Inbound | None:
    """The button under a draft. Telegram names no user, but a private chat has its user's id and name."""
    if stopped["chat"]["type"] != "private":
        return None
    address = _address(stopped | {"is_topic_message": stopped.get("message_thread_id")})
    return Inbound(stop_id, address, _sender(stopped["chat"]), tapped_at, "/stop")


def _message(message: Json, me: Identity, edited: bool, ours: bool) -> Inbound | None:
    parts = [message, *message.get(ALBUM, ())]
    text = "\n".join(filter(None, map(_text, parts)))
    holders = [*parts, *all_blocks(message.get("rich_message") or {})]
    attachments = tuple(file for holder in holders for file in _attachments(holder))
    name = rf"@{re.escape(me.username)}\b"
    if mention := re.match(rf"\s*{name}[\s,:]*", text, re.IGNORECASE):
        text = text[mention.end() :]
    if command := _COMMAND.match(text):
        if command[2] and command[2].lower() != me.username.lower():
            return None
        text = f"/{command[1]}{text[command.end() :]}"
    replied = message.get("reply_to_message") or {}
    if "forum_topic_created" in replied:  # in a topic, every plain message is a reply to its opening
        replied = {}
    private = message["chat"]["type"] == "private"
    named = mention or re.search(rf"(?<!\w){name}", text, re.IGNORECASE)
    if not (private or ours or command or named or replied.get("from", {}).get("id") == me.id):
        return None
    if not (text or attachments or edited):
        text = next((f"[{kind}]" for kind in _UNREADABLE if kind in message), "")
    if not (text or attachments or mention):
        return None
    address = _address(message)
    # Telegram also reports as edits changes that a bot can't see. Those get the id of the words already handled.
    version = hashlib.sha256(ascii((text, [(file.name, file.size) for file in attachments])).encode()).hexdigest()[:12]
    return Inbound(
        id=f"{me.id}:{address.chat}:{int(message['message_id'])}:{version}",
        address=address,
        sender=_sender(message.get("sender_chat") or message["from"]),
        sent_at=float(message.get("edit_date") or message["date"]),
        text=text,
        private=private,
        mention=bool(mention),
        origin=_origin(message, edited),
        attachments=attachments,
        # The whole follows a picked passage: it tells which plan's card this is.
        quoted="\n\n".join(dict.fromkeys(filter(None, (_text(message.get("quote") or {}), _text(replied))))),
    )


def _text(message: Json) -> str:
    if words := as_markdown(message.get("rich_message") or {}):
        return _clean(words)
    text = message.get("text") or message.get("caption") or ""
    return marked_up(text, message.get("entities") or message.get("caption_entities") or ())


def _origin(message: Json, edited: bool) -> Origin:
    if "sender_chat" in message:
        return Origin.ANONYMOUS
    if message.keys() & {"forward_origin", "forward_date", "forward_from", "via_bot"}:
        return Origin.FORWARDED
    if edited:
        return Origin.EDITED
    return Origin.SPOKEN if "voice" in message else Origin.TYPED


def _address(message: Json) -> Address:
    # Chains of replies have a thread id too, but are no conversations of their own.
    thread = str(int(message["message_thread_id"])) if message.get("is_topic_message") else ""
    return Address(PLATFORM, str(int(message["chat"]["id"])), thread)


def _sender(author: Json) -> Sender:
    name = " ".join(filter(None, map(author.get, ("first_name", "last_name", "title"))))
    return Sender(PLATFORM, str(int(author["id"])), _clean(name), _clean(author.get("language_code") or ""))


def _attachments(message: Json) -> tuple[Attachment, ...]:
    for kind, (name, media_type) in _FILES.items():
        if file := message.get(kind):
            if kind == "photo":
                file = max(file, key=lambda size: size.get("width", 0) * size.get("height", 0))
            name, media_type = _clean(file.get("file_name") or name), _clean(file.get("mime_type") or media_type)
            size, ref = int(file.get("file_size") or 0), _clean(file["file_id"])
            return (Attachment(name, media_type, size, ref, voice=kind == "voice"),)
    return ()


def _clean(text: str) -> str:
    """Text that any database can store: one message that it refused would hold up all the rest."""
    return marked_up(text, ())


def album_of(update: Json) -> str:
    message = update.get("message")
    if not (isinstance(message, dict) and message.get("media_group_id") and isinstance(message.get("chat"), dict)):
        return ""
    return f"{message['chat'].get('id')}:{message['media_group_id']}"


def with_albums_joined(updates: Sequence[Json]) -> list[Json]:
    """Each album as one update, in the place of its first file."""
    groups: dict[str | int, list[Json]] = {}
    for position, update in enumerate(updates):
        groups.setdefault(album_of(update) or position, []).append(update)
    return [
        first | {"message": first["message"] | {ALBUM: [each["message"] for each in others]}} if others else first
        for first, *others in groups.values()
    ]
