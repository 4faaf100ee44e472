"""Files and voice notes that a person sends."""

import asyncio
import base64
from dataclasses import replace

from bot.bus import jobs
from bot.conversation.cards import checked, store_plan
from bot.conversation.request import Request
from bot.domain.chat import Attachment, Origin
from bot.domain.problem import Problem
from bot.domain.transcript import Image, Message, Role
from bot.domain.work import Received, ShowPlan, Work
from bot.hosts.files import attachments as kept_files
from bot.hosts.files.text import TextFile
from bot.plans import folder
from bot.plans.format.parse import parse
from bot.store.schema import Tx

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
LARGEST_IMAGE = 3_500_000  # providers take 5 MB, counted after base64
MOST_FILES = 10


async def transcribe(request: Request, inbound: Received) -> None:
    """Echo what was heard, then handle it as a message that can never start a run by itself."""
    if not (voice := request.config.voice):
        raise Problem("chat.no_voice")
    from bot.models.speech import transcribe

    note = next(attachment for attachment in inbound.attachments if attachment.voice)
    if not (words := (await transcribe(voice, await _download(request, note), note.name)).strip()):
        raise Problem("chat.heard_nothing")
    words = request.services.masker.mask_known(words)
    others = tuple(attachment for attachment in inbound.attachments if attachment is not note)
    spoken = replace(inbound, text=f"{inbound.text} {words}".strip(), origin=Origin.SPOKEN, attachments=others)

    def work(tx: Tx) -> Work:
        request.say(tx, "chat.heard", text=words)
        return spoken

    await request.commit(work)


async def take_plan(request: Request, inbound: Received) -> bool:
    """A plan file sent alone becomes a new plan, or a revision of the one with its name. Either way it gets a card."""
    if len(inbound.attachments) != 1 or not inbound.attachments[0].name.lower().endswith(".md"):
        return False
    name = inbound.attachments[0].name
    known = request.chat.folder.resolve(name) or ""
    try:
        text = folder.decode(await _download(request, inbound.attachments[0]))
        title = (await asyncio.to_thread(parse, text)).title
    except Problem as fault:
        if known:
            raise Problem("chat.bad_plan", path=name, reason=fault.phrase) from None
        return False
    await asyncio.to_thread(checked, request.chat, text)

    def work(tx: Tx) -> Work:
        if inbound.text:  # its caption is read after the card
            jobs.post(tx, request.address, jobs.INBOX, replace(inbound, attachments=()))
        return ShowPlan(store_plan(tx, request, text, title, name, known))

    await request.commit(work)
    return True


async def read(request: Request, inbound: Received) -> Message:
    if len(inbound.attachments) > MOST_FILES:
        raise Problem("chat.too_many_files", limit=MOST_FILES)
    texts, images = [], []
    for attachment in inbound.attachments:
        data = await _download(request, attachment)
        if attachment.media_type in IMAGE_TYPES and len(data) <= LARGEST_IMAGE:
            images.append(Image(attachment.media_type, base64.b64encode(data).decode()))
        else:
            texts.append(await asyncio.to_thread(_as_text, request, attachment.name, data))
    return Message(Role.USER, "\n\n".join(texts), images=tuple(images))


def _as_text(request: Request, name: str, data: bytes) -> str:
    services, shown = request.services, request.config.limits.output_characters
    try:
        text = services.masker.mask(TextFile.decode(data).text)
    except Problem:
        return f"[The user attached {name!r}: {len(data):,} bytes that are neither text nor a small enough image.]"
    if len(text) <= shown:
        return f"[The user attached {name!r}:]\n{text}"
    path = kept_files.keep(services.config, request.address.key, text)
    return (
        f"[The user attached {name!r}. For more than this start, read_file or grep {path} as the path.]\n{text[:shown]}"
    )


async def _download(request: Request, attachment: Attachment) -> bytes:
    limit = request.config.limits.file_megabytes
    if attachment.size > limit * 1_000_000:
        raise Problem("chat.file_too_large", name=attachment.name, limit=limit)
    return await request.chat.channels[request.address.route].download(attachment)
