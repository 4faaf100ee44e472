"""Understanding code on this machine: the code graph and language servers."""

import asyncio
import logging
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from bot.config.schema import Config
from bot.domain.package_data import data_table
from bot.domain.problem import Phrase, Problem
from bot.hosts.files import reading
from bot.hosts.sandbox.probe import Level
from bot.policy.permissions import Effect
from bot.tools.context import Context
from bot.tools.reading import text_file
from bot.tools.tool import EDITING, Refusal, tool

if TYPE_CHECKING:
    from bot.integrations.lsp.servers import Choice, LanguageServers

log = logging.getLogger(__name__)

AFTER_EDIT_SECONDS = 4
AFTER_EDIT_LINES = 10
MOST_SOURCE_LINES = 80


@tool(family="code", gist="symbols, callers, impact")
async def code_graph(
    context: Context,
    action: Literal["explore", "symbols", "impact", "status"],
    name: str = Field("", description="A symbol such as Cart.total; for symbols, any part of a name"),
    path: str = Field(".", description="File or folder"),
) -> str:
    """explore: a symbol's source, callers and calls, or a path's outline. symbols: search by name.
    impact: what depends on a symbol or file."""
    from bot.integrations.graph.graphs import Graphs

    host, located = context.locate("", path)
    if not (info := await host.stat(located)):
        raise Refusal(f"{path} does not exist.")
    place = Path(info.path)
    outside = place if info.kind == "folder" else place.parent
    root = context.folder if place.is_relative_to(context.folder) else outside
    graphs, hidden = context.services.on_demand(Graphs), context.services.inventory.protected
    answer = await graphs.ask(root, hidden, action, name.strip(), place, context.characters // 2)
    if not (shown := answer.source):
        return answer.text
    source = await reading.read_excerpt(
        host,
        str(root / shown.path),
        start_line=shown.line,
        lines=min(shown.last - shown.line + 1, MOST_SOURCE_LINES),
        characters=context.characters // 2,
        mask=context.services.masker.mask,
    )
    return f"{answer.text}\n\n{source}"


def _has_server(config: Config) -> bool:
    known = (command.split()[0] for each in data_table("integrations/lsp/servers.toml").values() for command in each)
    return bool(config.language_servers) or any(map(shutil.which, known))


def _servers(context: Context) -> "LanguageServers":
    from bot.integrations.lsp.servers import LanguageServers

    return context.services.on_demand(LanguageServers)


async def _choice(context: Context, path: str) -> "tuple[Choice | None, Path]":
    host, path = context.locate("", path)
    file = Path(await host.resolve(path))
    return await asyncio.to_thread(_servers(context).choose, file, context.folder), file


async def _can_confine(context: Context) -> bool:
    return await context.services.shell.level("") is Level.ENFORCED


async def _serving(context: Context, path: str, **_: object) -> Effect:
    """A server can run the project's code, so without a sandbox it is worth as much as a command."""
    choice = (await _choice(context, path))[0]
    if not choice or await _can_confine(context):
        return Effect()
    if context.turn.mode not in EDITING:
        raise Refusal(
            "This machine can't sandbox a language server, so none runs in this mode. Use code_graph or grep."
        )
    if _servers(context).is_running(choice):
        return Effect()
    summary = Phrase("code.unconfined", name=choice.name)
    return Effect(("terminal",), True, summary, preview=choice.command, preview_language="sh")


@tool(effect=_serving, family="code", gist="language servers", usable=_has_server)
async def lsp(
    context: Context,
    action: Literal["definition", "references", "hover", "symbols", "diagnostics"],
    path: str,
    name: str = Field("", description="The identifier to ask about"),
    line: int = Field(0, ge=0, description="Its line; default: where it first occurs"),
) -> str:
    """Ask a language server about a local file."""
    from bot.integrations.lsp.questions import Asking

    choice, file = await _choice(context, path)
    if not choice:
        raise Refusal(f"No language server is installed or configured for {file.name}. Use code_graph or grep.")

    host = context.services.inventory.get("")

    async def read(other: Path) -> str | None:
        with suppress(Problem, Refusal):  # one hidden, binary or huge file must not cost the whole answer
            if found := await text_file(context, host, str(other)):
                return found.text
        return None

    if not (asked := await text_file(context, host, str(file))):
        raise Refusal(f"{path} does not exist.")
    async with _servers(context).using(choice, context.services.inventory, await _can_confine(context)) as client:
        asking = Asking(client, read, context.services.masker.mask, context.folder)
        return await asking.answer(action, file, asked.text, name.strip(), line, context.characters)


async def diagnostics_after_edit(context: Context, path: str) -> str:
    """Text to append to the result of a local edit, from a server that is configured or running. Often ""."""
    if not context.services.config.language_servers and "bot.integrations.lsp.servers" not in sys.modules:
        return ""
    try:
        async with asyncio.timeout(AFTER_EDIT_SECONDS):
            return await _faults(context, path)
    except (Problem, Refusal, TimeoutError):
        return ""
    except Exception as error:  # the edit is done, whatever the server answers
        log.warning("Diagnostics after an edit failed: %s", type(error).__name__)
        return ""


async def _faults(context: Context, path: str) -> str:
    choice, _ = await _choice(context, path)
    if not (choice and (_servers(context).is_running(choice) or (choice.configured and await _can_confine(context)))):
        return ""
    found = await lsp.run(lsp.arguments(action="diagnostics", path=path), context)
    faults = [line for line in str(found).splitlines() if ": error: " in line or ": warning: " in line]
    return "".join(f"\n{line}" for line in faults[:AFTER_EDIT_LINES])
