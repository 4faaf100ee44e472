"""A line at a time, in and out: plain for pipes and terminals that can't redraw, JSON for scripts."""

import asyncio
import contextlib
import json
import threading
from collections.abc import AsyncIterator
from typing import Any, TextIO

from bot.channels.terminal.channel import Screen, TerminalChannel
from bot.channels.terminal.text import harmless, numbered, unescaped
from bot.domain.chat import Kind, Outbound
from bot.domain.text import decode_text
from bot.i18n.texts import ENGLISH

LONGEST_LINE_BYTES = 4_000_000


class PlainScreen(Screen):
    def __init__(self, lines: AsyncIterator[str], output: TextIO) -> None:
        self._lines, self._output = lines, output
        self._slots: dict[str, list[str]] = {}
        self._gap_due = False

    async def converse(self, channel: TerminalChannel) -> None:
        await channel.settle()
        async for line in self._lines:
            if line:
                await channel.say(line)
                await channel.settle()

    async def show(self, ref: str, message: Outbound) -> None:
        lines, before = unescaped(harmless(message.text)).split("\n"), self._slots.get(ref)
        if message.slot and not message.buttons:
            self._slots[ref] = lines
        if before is not None:
            lines = _news(before, lines)
        if message.file:
            lines += ["", f"--- {message.file.name} ---", message.file.text.rstrip("\n"), "---"]
        if message.buttons:
            lines.append("  ".join(numbered(message.buttons)))
        if lines:
            brief = message.kind is Kind.STATUS or ref in self._slots
            self.write("\n".join(lines), brief)

    def write(self, text: str, brief: bool = True) -> None:
        """Brief lines follow one another; whole messages stand apart."""
        gap = "\n" if self._gap_due and not brief else ""
        try:
            self._output.write(f"{gap}{harmless(text)}\n" if brief else f"{gap}{harmless(text)}\n\n")
            self._output.flush()
        except BrokenPipeError:  # the reader has left, as `head` does; a run must still end properly
            pass
        self._gap_due = brief


def _news(before: list[str], now: list[str]) -> list[str]:
    """The changed lines. When a list's items change, its heading only counts them again."""
    changed = [line for line in now if line not in before]
    return [line for line in changed if line.startswith("- ")] or changed


class JsonScreen(Screen):
    def __init__(self, lines: AsyncIterator[str], output: TextIO) -> None:
        self._lines, self._output = lines, output

    async def converse(self, channel: TerminalChannel) -> None:
        await channel.settle()
        async for line in self._lines:
            if not line:
                continue
            if said := _read(line):
                await channel.submit(**said)
                await channel.settle()
            else:
                self._write(type="error", text=ENGLISH.plain("terminal.bad_json"))
            self._write(type="idle")

    async def show(self, ref: str, message: Outbound) -> None:
        self._write(
            type="status" if message.kind is Kind.STATUS and not message.slot else "message",
            id=ref,
            text=message.text,
            buttons=[{"label": button.label, "data": button.data} for button in message.buttons],
            file=message.file and vars(message.file),
        )

    def close_buttons(self, ref: str) -> None:
        self._write(type="closed", id=ref)

    def _write(self, **event: Any) -> None:
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(event).replace("\x7f", "\\u007f"), file=self._output, flush=True)


def _read(line: str) -> dict[str, str] | None:
    try:
        said = json.loads(line)
    except (ValueError, RecursionError):
        return None
    fits = isinstance(said, dict) and set(said) <= {"text", "tap"} and all(isinstance(v, str) for v in said.values())
    return said if fits and "".join(said.values()).strip() and said.get("tap", "").isascii() else None


async def read_lines(descriptor: int) -> AsyncIterator[str]:
    """A line over the limit is cut, which leaves it long enough to be refused."""
    loop, wanted = asyncio.get_running_loop(), threading.Semaphore(0)
    lines: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        with contextlib.suppress(OSError, RuntimeError), open(descriptor, "rb", closefd=False) as stream:
            while wanted.acquire() and (line := stream.readline(LONGEST_LINE_BYTES)):
                rest = line
                while len(rest) == LONGEST_LINE_BYTES and not rest.endswith(b"\n"):
                    rest = stream.readline(LONGEST_LINE_BYTES)
                loop.call_soon_threadsafe(lines.put_nowait, line)
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    # The event loop can't watch a regular file, and would wait for a pool's thread on the way out.
    threading.Thread(target=read, daemon=True).start()
    wanted.release()
    while line := await lines.get():
        yield decode_text(line, "replace").strip()
        wanted.release()
