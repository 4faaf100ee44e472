"""Showing how two versions of a file differ."""

import difflib

from bot.domain.problem import Problem
from bot.hosts.files.document import Mask
from bot.hosts.files.text import TextFile

MOST_COMPARED_LINES = 20_000


def heading(name: str, exists: tuple[bool, bool]) -> str:
    return "--- {}\n+++ {}\n".format(*(name if there else "/dev/null" for there in exists))


def difference(name: str, old: bytes | None, new: bytes | None, mask: Mask, exists: tuple[bool, bool]) -> str:
    """A unified diff. Each side is masked whole, since a hunk may show too little of a secret to recognise it."""
    head = heading(name, exists)
    if (old is None and exists[0]) or (new is None and exists[1]):
        return head
    try:
        files = TextFile.decode(old or b""), TextFile.decode(new or b"")
    except Problem:
        return head
    before, after = (mask(file.text).splitlines() for file in files)
    if max(len(before), len(after)) > MOST_COMPARED_LINES:
        return head
    lines = list(difflib.unified_diff(before, after, n=2, lineterm=""))[2:]
    if all(ends := [file.line_ends for file in files]) and ends[0] != ends[1]:
        lines.append("\\ {} → {}".format(*ends))
    return head + "".join(f"{line}\n" for line in lines)
