"""Handing a file to the person."""

import posixpath
import re

from pydantic import Field

from bot.bus import outbox
from bot.domain.chat import File
from bot.domain.markdown import code
from bot.hosts.files.document import Document, NotText
from bot.hosts.files.reading import read_end
from bot.tools.context import Context
from bot.tools.reading import file_or_attachment
from bot.tools.tool import WITH_PERSON, Refusal, Result, tool

MOST_MEGABYTES = 2  # it is masked as a whole, and waits in the database until it is delivered


@tool(WITH_PERSON, family="files", gist="send one to the user")
async def send_file(
    context: Context, path: str, host: str = "", tail: int | None = Field(None, gt=0, description="Only the last lines")
) -> Result:
    """Send a text file, such as a log, to the chat as a file. Of a large one, the end is sent."""
    machine, located = await file_or_attachment(context, host, path)
    shown, megabytes = machine.shown(path), min(context.services.config.limits.file_megabytes, MOST_MEGABYTES)
    try:
        document = await Document.open(machine, located)
    except NotText as kind:
        raise Refusal(f"Not sent: {shown} is {kind}. Only text can be masked, so only text is sent.") from None
    if document.partial:
        raise Refusal(f"Not sent: the end of {shown} is out of reach. {document.note}")
    lines, cut = await read_end(document, tail, megabytes * 1_000_000, context.services.masker.mask)
    if not any(lines):
        raise Refusal(f"Not sent: there is no text in {shown}{' at its end' if tail else ''}.")
    caption = context.texts("sending.tail", path=shown, lines=len(lines)) if tail else code(shown)
    if cut:
        caption = context.texts("sending.cut", path=shown, limit=megabytes, size=f"{document.size / 1e6:.1f}")
    name = re.sub(r"[^\w.@-]", "_", f"{machine.name}-{posixpath.basename(path)}").strip("-.")[-100:]
    file = File(name if "." in name else f"{name}.txt", "\n".join(lines).replace("\0", "\ufffd") + "\n")
    told = f"Sent, with secrets masked and this caption: {caption}"
    return Result(told, commit=lambda tx: outbox.say(tx, context.turn.address, caption, file))
