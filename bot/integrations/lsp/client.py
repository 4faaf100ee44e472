"""One running language server. Messages stay plain JSON, since servers differ in what they leave out."""

import asyncio
import logging
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from lsprotocol.converters import get_converter
from pygls.client import JsonRPCClient
from pygls.exceptions import JsonRpcException

from bot.domain.package_data import data_table
from bot.domain.problem import Problem
from bot.domain.waiting import cancel

MOST_OPEN = 20
DIAGNOSTICS_SECONDS = 10
_SETTLE_SECONDS = 0.2  # some servers report syntax first, and the rest just after


class Declined(Exception):
    """The server works, but answered this request with an error."""


def path_of(uri: str) -> Path:
    return Path(unquote(urlparse(uri).path))


class Client(JsonRPCClient):
    def __init__(self, name: str, seconds: float) -> None:
        logging.getLogger("pygls").setLevel(logging.CRITICAL)  # it logs whole messages, and so whole files
        super().__init__(converter_factory=get_converter)
        self.name, self.lock = name, asyncio.Lock()
        self.documents: dict[Path, tuple[int, str]] = {}  # version and text
        self._seconds, self._version, self._pulls, self._said = seconds, 0, False, b""
        self._tables = data_table("integrations/lsp/client.toml")
        self._published: dict[Path, list[Any]] = {}
        self._draining: asyncio.Task[None] | None = None
        self.feature("textDocument/publishDiagnostics")(lambda params: self._note(params))
        self.feature("workspace/configuration")(lambda params: [None] * len(params["items"]))

    async def begin(self, script: str, root: Path, env: dict[str, str]) -> None:
        try:
            await self.start_io("/bin/sh", "-c", script, cwd=root, env=env, start_new_session=True)
            self._draining = asyncio.create_task(self._drain())
            folders = [{"uri": root.as_uri(), "name": root.name}]
            hello = {"processId": None, "rootUri": root.as_uri(), "workspaceFolders": folders}
            answer = await self.ask("initialize", {**hello, "capabilities": self._tables["capabilities"]})
            self._pulls = "diagnosticProvider" in answer["capabilities"]
        except (OSError, Declined, LookupError, TypeError) as error:
            raise Problem("code.server_failed", name=self.name, reason=str(error)[:200]) from None
        self.protocol.notify("initialized", {})

    async def ask(self, method: str, params: dict[str, Any]) -> Any:
        await self._require_life()
        try:
            async with asyncio.timeout(self._seconds):
                return await self.protocol.send_request_async(method, params)
        except TimeoutError:
            raise Problem("code.server_hung", name=self.name, seconds=self._seconds) from None
        except JsonRpcException as error:
            raise Declined(error.message) from None
        except RuntimeError:  # how pygls tells that the process has ended
            await self._require_life()
            raise

    def show(self, file: Path, text: str | None) -> None:
        """Bring the server's copy up to date. None closes it."""
        document = {"uri": file.as_uri()}
        known = self.documents.pop(file, None)
        if known and known[1] == text:
            self.documents[file] = known
            return
        self._published.pop(file, None)
        if text is None:
            self.protocol.notify("textDocument/didClose", {"textDocument": document})
            return
        self._version += 1
        self.documents[file] = self._version, text
        versioned = {**document, "version": self._version}
        if known:
            change = {"textDocument": versioned, "contentChanges": [{"text": text}]}
            self.protocol.notify("textDocument/didChange", change)
        else:
            language = self._tables["language_ids"].get(suffix := file.suffix[1:].lower(), suffix)
            opened = {**versioned, "languageId": language, "text": text}
            self.protocol.notify("textDocument/didOpen", {"textDocument": opened})
        if len(self.documents) > MOST_OPEN:
            self.show(next(iter(self.documents)), None)

    async def diagnostics(self, file: Path) -> list[Any] | None:
        """None if the server has said nothing of the file in time."""
        if self._pulls:
            answer = await self.ask("textDocument/diagnostic", {"textDocument": {"uri": file.as_uri()}})
            return list((answer or {}).get("items", ()))
        with suppress(TimeoutError):
            async with asyncio.timeout(min(self._seconds, DIAGNOSTICS_SECONDS)):
                while file not in self._published:
                    await self._require_life()
                    await asyncio.sleep(_SETTLE_SECONDS / 4)
                await asyncio.sleep(_SETTLE_SECONDS)
        return self._published.get(file)

    async def end(self) -> None:
        if process := self._server:
            # The sandbox's launcher ends everything inside, and removes its temporary folder.
            with suppress(ProcessLookupError, TimeoutError):
                process.terminate()
                await asyncio.wait_for(process.wait(), 3)
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        tasks = [*self._async_tasks, *filter(None, [self._draining])]
        if tasks:
            await asyncio.wait(tasks, timeout=1)
        await cancel(*tasks)

    async def _require_life(self) -> None:
        if self._server and self._draining and (code := self._server.returncode) is not None:
            await asyncio.wait([self._draining], timeout=1)
            said = self._said.decode(errors="replace").strip().rpartition("\n")[2][:200].rstrip(".")
            raise Problem("code.server_failed", name=self.name, reason=said or f"exit {code}")

    async def _drain(self) -> None:
        """A server stalls once nobody reads its log."""
        while self._server and self._server.stderr and (data := await self._server.stderr.read(65536)):
            self._said = (self._said + data)[-2000:]

    def _note(self, params: dict[str, Any]) -> None:
        file = path_of(params["uri"])
        if file in self.documents and params.get("version") in (None, self.documents[file][0]):
            self._published[file] = params["diagnostics"]
