"""A text file of any size on any host, seen a masked window at a time."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from bot.domain.package_data import data_table
from bot.domain.problem import Problem
from bot.hosts.files.text import byte_order_mark, encoding_of, is_binary, readable, same_lines
from bot.hosts.host import Host

Mask = Callable[[str], str]

BLOCK = 256 * 1024
MARGIN = 32 * 1024  # read on both sides of what is shown, so that a secret is whole when it is masked
_FIRST_READ = 64 * 1024
_MOST_HELD = 4 << 20  # for files that must be read whole: UTF-16, and the kernel's, which have no size


class NotText(Exception):
    """Its message says what the file is instead."""


@dataclass(frozen=True)
class Line:
    text: str | None  # masked; None where the mask took the line away
    end: int  # the offset after it, or of where the window cut it
    whole: bool  # whether it ends here


@dataclass
class Document:
    host: Host
    path: str
    size: int
    held: bytes | None = None  # all of it, as UTF-8 or a legacy encoding
    note: str = ""
    partial: bool = False  # there is more than could be held

    @classmethod
    async def open(cls, host: Host, path: str) -> Self:
        data = await host.read(path, limit=_FIRST_READ)
        found = await host.stat(path) if len(data) == _FIRST_READ else None
        size, (mark, encoding) = found.size if found else len(data), byte_order_mark(data)
        if encoding == "utf-8" and (data.startswith(b"%PDF-") or is_binary(data[:8192])):
            formats, head = data_table("hosts/files/formats.toml"), data[:16].hex()
            kind = next((kind for start, kind in formats.items() if head.startswith(start)), "try `file` or `strings`")
            raise NotText(f"a binary file of {size:,} bytes ({kind})")
        notes = [f"The file is in {encoding.upper()} with a byte order mark, which edits keep."] if mark else []
        if found and encoding == "utf-8" and size >= len(data):
            return cls(host, path, size, note="".join(notes))
        if found:
            data = await host.read(path, limit=_MOST_HELD)
        if partial := len(data) == _MOST_HELD:
            notes.append(f"Only its first {_MOST_HELD >> 20} MB can be read this way; use a command for the rest.")
        data = data[len(mark) :] if encoding == "utf-8" else data[len(mark) :].decode(encoding, "replace").encode()
        return cls(host, path, len(data), data, " ".join(notes), partial)

    async def read(self, offset: int, limit: int) -> bytes:
        if self.held is not None:
            return self.held[offset : offset + limit]
        return await self.host.read(self.path, offset=offset, limit=min(limit, self.size - offset))

    async def ask_host(self, script: str, *arguments: str, seconds: float) -> bytes | None:
        """Have the host's shell go through the file, `$1`, to save pulling it. None if that can't be done."""
        if self.held is not None or self.size < 4 * BLOCK:
            return None
        with suppress(Problem):
            words = ["sh", "-c", f'[ -r "$1" ] && {{ {script}; }}', "sh", await self.host.resolve(self.path)]
            outcome = await self.host.run(shlex.join([*words, *arguments]), seconds=seconds, env={"LC_ALL": "C"})
            return outcome.stdout if outcome.ok and not outcome.cut else None
        return None

    async def window(self, offset: int, length: int) -> "Window":
        start = max(offset - MARGIN, 0)
        data = await self.read(start, offset - start + length + MARGIN)
        is_last = len(data) < offset - start + length + MARGIN
        return Window(data, start, offset, start + len(data) if is_last else offset + length, is_last)


@dataclass(frozen=True)
class Window:
    """The bytes from `offset` to `end`, with their margins."""

    data: bytes
    start: int  # of `data` in the file
    offset: int
    end: int
    is_last: bool

    @property
    def encoding(self) -> str:
        return encoding_of(self.data)

    def text(self) -> str:
        text = readable(self.data, self.encoding).replace("\r\n", "\n")
        return text if self.start else text.removeprefix("\ufeff")

    def lines(self, mask: Mask) -> tuple[list[str | None], list[Line]]:
        """The masked lines just before `offset`, and those from there to `end`."""
        text = self.text()
        masked = _aligned(text.split("\n"), mask(text).split("\n"))
        # A secret that the window's edge cuts is not recognised, so nothing near an edge is shown.
        first = self.data.count(b"\n", 0, self.offset - self.start)
        safe = self.data.count(b"\n", 0, MARGIN // 2) + 1 if self.start else 0
        lines: list[Line] = []
        position = self.offset
        for index in range(first, len(masked)):
            if position >= self.end:
                break
            shown, line_end = masked[index], self.data.find(b"\n", position - self.start) + 1
            if shown and self.start and index < safe:
                shown = shown.encode()[MARGIN // 2 :].decode(errors="ignore")
            if not self.is_last and not 0 < line_end <= len(self.data) - MARGIN // 2:
                if not lines:  # else the next window starts with this line
                    shown = shown and shown.encode()[: -MARGIN // 2].decode(errors="ignore")
                    lines.append(Line(shown, self.end, whole=False))
                break
            position = self.start + (line_end or len(self.data))
            lines.append(Line(shown, position, whole=True))
        return masked[safe:first], lines


def _aligned(raw: list[str], masked: list[str]) -> list[str | None]:
    """The masked text, line for line with the raw one, though a mask may turn many lines into one."""
    if len(raw) == len(masked):
        return list(masked)
    aligned: list[str | None] = [None] * len(raw)
    next_raw = next_masked = 0
    for before, after in [*same_lines(raw, masked), (len(raw), len(masked))]:
        changed = masked[next_masked:after]
        if changed and (room := before - next_raw):
            changed[room - 1 :] = ["\n".join(changed[room - 1 :])] if len(changed) >= room else []
            aligned[next_raw : next_raw + len(changed)] = changed
        if before < len(raw):
            aligned[before] = masked[after]
        next_raw, next_masked = before + 1, after + 1
    return aligned
