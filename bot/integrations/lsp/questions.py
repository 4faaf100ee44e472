"""Putting a question to a language server, and its answer into lines that a model can use."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lsprotocol.types import SymbolKind

from bot.hosts.files.walking import Report
from bot.hosts.host import printable
from bot.integrations.lsp.client import Client, Declined, path_of

MOST_PLACES = 200
_SEVERITIES = {1: "error", 2: "warning", 3: "note", 4: "hint"}
_KINDS = {kind.value: kind.name.lower() for kind in SymbolKind}


@dataclass(frozen=True)
class Asking:
    client: Client
    read: Callable[[Path], Awaitable[str | None]]  # None for what is gone or may not be read
    mask: Callable[[str], str]
    folder: Path  # paths inside it are shown relative

    async def answer(self, action: str, file: Path, text: str, name: str, line: int, characters: int) -> str:
        for other in [each for each in self.client.documents if each != file]:
            self.client.show(other, await self.read(other))
        self.client.show(file, text)
        try:
            lines = await self._lines(action, file, text, name, line)
        except Declined as error:
            return f"{self.client.name} could not answer: {str(error)[:500]}"
        report = Report(characters)
        for each in self.mask("\n".join(lines)).splitlines():
            report.add(each)
        return report.text("No problems found." if action == "diagnostics" else "Nothing found.", "Cut." * report.full)

    async def _lines(self, action: str, file: Path, text: str, name: str, line: int) -> list[str]:
        about: dict[str, Any] = {"textDocument": {"uri": file.as_uri()}}
        if action == "diagnostics":
            if (found := await self.client.diagnostics(file)) is None:
                return [f"{self.client.name} has not reported on this file yet."]
            return [self._diagnostic(file, each) for each in sorted(found, key=lambda each: each.get("severity") or 1)]
        if action == "symbols":
            return list(_outline(await self.client.ask("textDocument/documentSymbol", about) or []))
        if not (position := _position(text, name, line)):
            return [f"Give `name`, an identifier that occurs {f'on line {line}' if line else 'in the file'}."]
        about["position"] = position
        if action == "references":
            about["context"] = {"includeDeclaration": True}
        if not (answer := await self.client.ask(f"textDocument/{action}", about)):
            return []
        if action == "hover":
            return [part if isinstance(part, str) else part["value"] for part in _many(answer["contents"])]
        return await self._places(_many(answer))

    async def _places(self, places: list[Any]) -> list[str]:
        sources: dict[Path, list[str]] = {}
        lines = []
        for place in places[:MOST_PLACES]:
            file = path_of(place.get("uri") or place["targetUri"])
            row = (place.get("range") or place["targetSelectionRange"])["start"]["line"]
            if file not in sources:
                sources[file] = (await asyncio.to_thread(self.mask, await self.read(file) or "")).split("\n")
            lines.append(f"{self._shown(file)}:{row + 1}: {''.join(sources[file][row : row + 1]).strip()[:200]}")
        return lines + [f"[{len(places) - MOST_PLACES} more.]"] * (len(places) > MOST_PLACES)

    def _diagnostic(self, file: Path, found: dict[str, Any]) -> str:
        severity, message = _SEVERITIES.get(found.get("severity") or 1, "note"), " ".join(found["message"].split())
        return f"{self._shown(file)}:{found['range']['start']['line'] + 1}: {severity}: {self.mask(message)[:400]}"

    def _shown(self, file: Path) -> str:
        return printable(str(file.relative_to(self.folder) if file.is_relative_to(self.folder) else file))


def _many(answer: Any) -> list[Any]:
    return answer if isinstance(answer, list) else [answer]


def _position(text: str, name: str, line: int) -> dict[str, int] | None:
    """Models can't count columns, so the name is looked for. Servers count them in UTF-16."""
    pattern = re.compile(rf"(?<![\w$]){re.escape(name)}(?![\w$])")
    for row, content in enumerate(text.split("\n") if name else ()):
        if line in (0, row + 1) and (found := pattern.search(content)):
            start = found.end() - len(re.split(r"\.|::", name)[-1])
            return {"line": row, "character": len(content[:start].encode("utf-16-le")) // 2}
    return None


def _outline(symbols: list[Any], depth: int = 0) -> Iterator[str]:
    for symbol in symbols:
        start = (symbol.get("selectionRange") or symbol["location"]["range"])["start"]
        yield f"{'  ' * depth}{start['line'] + 1}: {_KINDS.get(symbol['kind'], 'symbol')} {symbol['name']}"
        yield from _outline(symbol.get("children") or [], depth + 1)
