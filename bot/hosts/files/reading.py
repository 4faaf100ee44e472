"""A bounded excerpt of a file: in words for the model, or its end for a person."""

import asyncio
import time

from bot.hosts.files.document import BLOCK, Document, Line, Mask, NotText, Window
from bot.hosts.files.text import LEGACY
from bot.hosts.host import Host, printable

_SECONDS = 60  # to find a line
_NOTE_ROOM = 300


async def read_excerpt(
    host: Host, path: str, *, start_line: int = 1, lines: int | None = None, characters: int, mask: Mask
) -> str:
    """A negative `start_line` counts from the end. A whole, plain UTF-8 file comes as it is, with no note."""
    try:
        document = await Document.open(host, path)
    except NotText as kind:
        return f"[{printable(path)} is {kind}.]"
    if not document.size:
        return "[The file is empty.]"
    try:
        if start_line < 0:
            offset, first = await _from_end(document, -start_line)
        else:
            offset, first = await _from_start(document, max(start_line, 1)), max(start_line, 1)
    except TimeoutError:
        return f"[Line {start_line} is too far into this file of {document.size:,} bytes. Use `grep`, or a command.]"
    if offset >= document.size:
        return f"[The file ends before line {first}. Use a negative `offset` to read its end.]"

    window = await document.window(offset, 4 * characters)
    found = (await asyncio.to_thread(window.lines, mask))[1][: lines if lines and lines > 0 else None]
    if not found:
        return "[The file shrank while it was read. Try again.]"
    notes = [document.note, *await asyncio.to_thread(_unseen, window)]
    text, count, whole = _fit(found, characters)
    if offset or not whole or found[count - 1].end < document.size or any(notes):
        text, count, whole = _fit(found, max(characters - _NOTE_ROOM - len("".join(notes)), characters // 2))
        notes.append(_position(document, first, count, whole, more=found[count - 1].end < document.size))
        return f"{text}\n[{' '.join(filter(None, notes))}]"
    return text + "\n"


async def read_end(document: Document, lines: int | None, most_bytes: int, mask: Mask) -> tuple[list[str], bool]:
    """The last lines, masked, and whether `most_bytes` left out any that were wanted."""
    offset = max(document.size - most_bytes, 0)
    window = await document.window(offset, most_bytes)
    found = (await asyncio.to_thread(window.lines, mask))[1]
    wanted = found[-lines:] if lines else found
    return [line.text for line in wanted if line.text is not None], bool(offset) and len(wanted) == len(found)


def _unseen(window: Window) -> list[str]:
    """What the text doesn't show."""
    data, notes = window.data, []
    if window.encoding == LEGACY:
        notes += [
            "The file is not UTF-8. It is shown as Latin-1, so some letters may look wrong; edits keep its bytes."
        ]
    if pairs := data.count(b"\r\n"):
        kind = "CRLF" if pairs == data.count(b"\n") else "mixed, CRLF and LF"
        notes += [f"Line ends are {kind}. Edits keep them; `eol` set to `lf` converts them."]
    return notes + ["No final newline."] * (window.is_last and not data.endswith(b"\n"))


def _fit(lines: list[Line], room: int) -> tuple[str, int, bool]:
    """The text that fits, how many lines it stands for, and whether the last of them is whole."""
    shown: list[str] = []
    for count, line in enumerate(lines):
        if line.text is None:
            continue
        if len(line.text) >= room or not line.whole:
            return ("\n".join(shown), count, True) if count else (line.text[:room], 1, False)
        shown.append(line.text)
        room -= len(line.text) + 1
    return "\n".join(shown) if shown else "[masked]", len(lines), True


def _position(document: Document, first: int, count: int, whole: bool, more: bool) -> str:
    if whole and not more and first == 1:
        return ""
    span = f"{first} to {first + count - 1}{' from the end' if first < 0 else ''}"
    if whole and not more:
        return f"Lines {span}; the file ends here."
    what = f"Cut: lines {span}" if whole else f"Cut: only the start of the long line {first}"
    onward = f"Continue with offset={first + count} and a `limit`" if more and first + count else "Page with `offset`"
    return f"{what}, of {document.size:,} bytes. {onward} (a negative offset counts from the end), or use `grep`."


async def _from_start(document: Document, line: int) -> int:
    if line == 1:
        return 0
    answer = await document.ask_host('head -n "$2" -- "$1" | wc -c', str(line - 1), seconds=_SECONDS)
    if answer and answer.strip().isdigit() and int(answer):
        return int(answer)
    offset, remaining, deadline = 0, line - 1, time.monotonic() + _SECONDS
    while block := await _block(document, offset, 4 * BLOCK, deadline):
        if (count := block.count(b"\n")) >= remaining:
            return offset + len(block) - len(block.split(b"\n", remaining)[-1])
        offset, remaining = offset + len(block), remaining - count
    return document.size


async def _from_end(document: Document, lines: int) -> tuple[int, int]:
    """The offset, and the number to call that line by."""
    end, remaining, deadline = document.size - 1, lines, time.monotonic() + _SECONDS  # the last newline starts no line
    while end > 0:
        start = max(end - BLOCK, 0)
        block = await _block(document, start, end - start, deadline)
        if (count := block.count(b"\n")) >= remaining:
            return start + len(block.rsplit(b"\n", remaining)[0]) + 1, -lines
        end, remaining = start, remaining - count
    return 0, 1


async def _block(document: Document, offset: int, length: int, deadline: float) -> bytes:
    if time.monotonic() > deadline:
        raise TimeoutError
    return await document.read(offset, length)
