"""What can be asked of an MCP server, with its answers as text and images."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bot.domain.problem import Problem
from bot.domain.transcript import Image
from bot.integrations.mcp.server import RemoteTool, Server

MOST_IMAGES = 4
LARGEST_IMAGE = 5_000_000  # in base64, which is how providers count
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True)
class Answer:
    text: str
    images: tuple[Image, ...] = ()
    failed: bool = False


async def call_tool(server: Server, tool: RemoteTool, arguments: dict[str, Any]) -> Answer:
    async with server.session() as client:
        now = server.tools.get(tool.name)
        if not now or (tool.read_only and not now.read_only):
            raise Problem("integrations.mcp_changed", server=server.name, tool=tool.name)
        result = await client.call_tool(tool.name, arguments)
    text, images = _gather(result.content)
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    return Answer(text, images, result.is_error)


async def read_resource(server: Server, uri: str) -> Answer:
    async with server.session() as client:
        return Answer(*_gather((await client.read_resource(uri)).contents))


async def get_prompt(server: Server, name: str, arguments: dict[str, str]) -> Answer:
    async with server.session() as client:
        return Answer(*_gather(message.content for message in (await client.get_prompt(name, arguments)).messages))


async def catalogue(server: Server) -> list[str]:
    """A line for each resource and prompt."""
    async with server.session() as client:
        from mcp.shared.exceptions import MCPError
        from mcp.types import METHOD_NOT_FOUND

        from bot.integrations.mcp.link import every

        async def listed(able: object, field: str) -> list[Any]:
            try:
                return await every(getattr(client, f"list_{field}"), field) if able else []
            except MCPError as error:
                if error.code != METHOD_NOT_FOUND:  # many servers with resources have no templates
                    raise
                return []

        has = client.server_capabilities
        entries = [(f"resource {each.uri}", each) for each in await listed(has.resources, "resources")]
        entries += [
            (f"resource {each.uri_template}", each) for each in await listed(has.resources, "resource_templates")
        ]
        for each in await listed(has.prompts, "prompts"):
            entries.append((f"prompt {each.name}({', '.join(a.name for a in each.arguments or ())})", each))
    return [f"{label} {' '.join((each.description or '').split())[:200]}".strip() for label, each in entries]


def _gather(blocks: Iterable[Any]) -> tuple[str, tuple[Image, ...]]:
    lines: list[str] = []
    images: list[Image] = []
    for block in blocks:
        part = getattr(block, "resource", block)
        data, kind = getattr(part, "data", "") or getattr(part, "blob", ""), getattr(part, "mime_type", None)
        if hasattr(part, "text"):
            lines.append(part.text)
        elif not data:
            lines.append(f"[Resource: {getattr(part, 'uri', 'empty')}]")
        elif kind in IMAGE_TYPES and len(data) <= LARGEST_IMAGE and len(images) < MOST_IMAGES:
            images.append(Image(str(kind), data))
            lines.append(f"[Image {len(images)}]")
        else:
            lines.append(f"[Left out: {kind or 'binary data'}, {len(data) * 3 // 4:,} bytes]")
    return "\n".join(lines), tuple(images)
