"""The tools, resources and prompts of MCP servers. Nothing connects until `prepare`, or one of these tools, asks."""

import asyncio
import json
from typing import Any

from pydantic import RootModel

from bot.domain.problem import Phrase, Problem
from bot.i18n.texts import ENGLISH
from bot.integrations.mcp.requests import Answer, call_tool, catalogue, get_prompt, read_resource
from bot.integrations.mcp.server import RemoteTool, Server, Servers
from bot.policy.permissions import Effect
from bot.policy.secrets import has_mask
from bot.tools import extensions, toolbox
from bot.tools.context import Context, Services
from bot.tools.tool import EVERY_MODE, Arguments, Refusal, Result, Tool, tool
from bot.tools.web import online

LONGEST_DESCRIPTION = 1024
FAMILY = "mcp"


class Listing(Arguments):
    server: str = ""


class Resource(Listing):
    uri: str


class Prompt(Listing):
    name: str
    arguments: dict[str, str] = {}


class AnyArguments(RootModel[dict[str, Any]]):
    """The server checks them."""


async def discover(services: Services) -> list[Tool]:
    named = await _named(services) if services.config.mcp_servers else {}
    return [_declare(name, *found) for name, found in named.items()]


async def prepare(services: Services) -> None:
    """Connect, so that `discover` knows the servers' tools. Only a server's first attempt is waited for."""
    if services.config.mcp_servers and online(services.config):
        await services.on_demand(Servers).prepare()


async def _named(services: Services) -> dict[str, tuple[Server, RemoteTool]]:
    reserved = {*toolbox.built_in(optional=True), *(each.name for each in await extensions.discover(services))}
    return services.on_demand(Servers).tools(reserved)


def _declare(name: str, server: Server, remote: RemoteTool) -> Tool:
    async def effect(given: AnyArguments, _context: Context) -> Effect:
        preview = json.dumps(given.root, indent=2, ensure_ascii=False)
        if not remote.read_only and has_mask(preview):
            raise Refusal("A mask is not the real value, so it can't be sent in a change.")
        summary = Phrase("integrations.use_mcp", tool=remote.name, server=server.name)
        return Effect(("network",), not remote.read_only, summary, preview=preview, preview_language="json")

    async def run(given: AnyArguments, context: Context) -> Result:
        return await _result(await call_tool(server, remote, given.root), context)

    modes = EVERY_MODE if remote.read_only else extensions.CHANGING_MODES
    description = f"({server.name}) {remote.description}"[:LONGEST_DESCRIPTION]
    return Tool(name, description, AnyArguments, run, modes, effect, FAMILY, schema=remote.schema)


async def _result(answer: Answer, context: Context) -> Result:
    text = await asyncio.to_thread(context.services.masker.mask, answer.text[: 4 * context.characters])
    return Result(extensions.bounded(text, context), answer.failed, answer.images)


def _chosen(given: Listing, context: Context) -> list[Server]:
    known = context.services.on_demand(Servers).by_name
    chosen = [server for name, server in known.items() if given.server in ("", name)]
    if not chosen or (len(chosen) > 1 and type(given) is not Listing):
        raise Refusal(f"Give one of these as the server: {', '.join(known)}.")
    return chosen


async def _reading(given: Listing, context: Context) -> Effect:
    names = ", ".join(server.name for server in _chosen(given, context))
    verb = {Resource: "resources/read", Prompt: "prompts/get"}.get(type(given), "list")
    summary = Phrase("integrations.use_mcp", tool=verb, server=names)
    return Effect(("network",), summary=summary, preview=given.model_dump_json(indent=2), preview_language="json")


@tool(
    effect=_reading,
    family=FAMILY,
    gist="the owner's MCP servers",
    when=lambda config: config.mcp_servers,
    usable=online,
)
async def mcp_list(given: Listing, context: Context) -> Result:
    """List MCP servers' tools, resources and prompts."""

    async def offers(server: Server) -> list[str]:
        try:
            return await catalogue(server)
        except Problem as problem:
            return [ENGLISH.tell_plain(problem)]

    chosen = _chosen(given, context)
    catalogues = await asyncio.gather(*map(offers, chosen))
    named, lines = await _named(context.services), []
    for server, entries in zip(chosen, catalogues, strict=True):
        tools = [(name, remote) for name, (owner, remote) in named.items() if owner is server]
        lines += [f"# {server.name}", *(f"tool {n}{'' if t.read_only else ' (a change)'}" for n, t in tools), *entries]
    return await _result(Answer("\n".join(lines)), context)


@tool(effect=_reading, family=FAMILY, when=lambda config: config.mcp_servers)
async def mcp_resource(given: Resource, context: Context) -> Result:
    """Read an MCP server's resource."""
    return await _result(await read_resource(_chosen(given, context)[0], given.uri), context)


@tool(effect=_reading, family=FAMILY, when=lambda config: config.mcp_servers)
async def mcp_prompt(given: Prompt, context: Context) -> Result:
    """Get an MCP server's prompt."""
    return await _result(await get_prompt(_chosen(given, context)[0], given.name, given.arguments), context)
