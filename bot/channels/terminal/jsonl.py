"""JSON lines in and out, for scripts."""

import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any, TextIO

from bot.channels.terminal.channel import Screen, TerminalChannel
from bot.domain.chat import Kind, Outbound
from bot.i18n.texts import ENGLISH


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
            type="status" if message.kind is Kind.STATUS else "message",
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
