"""Plain lines in and out, for pipes and for terminals that can't redraw."""

from collections.abc import AsyncIterator
from typing import TextIO

from bot.channels.terminal.channel import Screen, TerminalChannel
from bot.channels.terminal.text import harmless, numbered, unescaped
from bot.domain.chat import Kind, Outbound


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
