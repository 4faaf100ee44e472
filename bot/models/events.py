"""Splitting an answer's bytes into JSON events: server-sent events, JSON lines, or one whole document."""

import json
from typing import Any

from bot.models.failures import GARBLED, ApiFailure

DONE = {"type": "[DONE]"}


class EventParser:
    """Goes by the bytes, since servers mislabel their content type."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._document: list[bytes] = []  # the lines of a value that spans several

    def feed(self, chunk: bytes) -> list[Any]:
        self._partial += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [event for line in lines for event in self._line(bytes(line))]

    def end(self) -> list[Any]:
        return self.feed(b"\n\n") + self._flush()

    def _line(self, line: bytes) -> list[Any]:
        line = line.removeprefix(b"\xef\xbb\xbf").strip()
        if not line:
            return self._flush()
        if line.startswith((b":", b"event:", b"id:", b"retry:")):
            return []
        if not (line := line.removeprefix(b"data:").lstrip()):
            return []
        if line == b"[DONE]":
            return [DONE]
        if not self._document:
            try:
                return [json.loads(line.decode(errors="replace"))]
            except (ValueError, RecursionError):
                pass
        self._document.append(line)
        return []

    def _flush(self) -> list[Any]:
        lines, self._document = self._document, []
        try:
            return [json.loads(b"\n".join(lines).decode(errors="replace"))] if lines else []
        except (ValueError, RecursionError):
            # Skipping it could drop a piece from the middle of a command.
            raise ApiFailure(GARBLED, "the answer is not in the API's format") from None
