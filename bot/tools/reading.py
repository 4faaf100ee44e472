"""Looking at files, here or on a host."""

from pydantic import Field

from bot.hosts.files import attachments, searching
from bot.hosts.files.reading import read_excerpt
from bot.hosts.files.text import TextFile
from bot.hosts.host import Host
from bot.tools.context import Context
from bot.tools.groups import also_for_groups
from bot.tools.tool import Arguments, tool


class Grep(Arguments):
    path: str = "."
    host: str = ""
    pattern: str
    include: str = Field("", description="File name glob")
    ignore_case: bool = False
    context: int = Field(0, ge=0, le=50)


async def file_or_attachment(context: Context, host: str, path: str) -> tuple[Host, str]:
    services = context.services
    attached = await attachments.locate(services.config, services.database, context.turn.address.key, path)
    return attached or context.locate(host, path)


@also_for_groups
@tool()
async def read_file(
    context: Context,
    path: str,
    host: str = "",
    offset: int = Field(1, description="First line; negative counts from the end"),
    limit: int | None = Field(None, gt=0, description="Lines"),
) -> str:
    """Read a text file."""
    file, mask = await file_or_attachment(context, host, path), context.services.masker.mask
    return await read_excerpt(*file, start_line=offset or 1, lines=limit, characters=context.characters, mask=mask)


@tool()
async def list_dir(context: Context, path: str = ".", host: str = "") -> str:
    """List a folder."""
    return await searching.list_dir(*context.locate(host, path), characters=context.characters)


@tool()
async def glob(context: Context, *, path: str = ".", host: str = "", pattern: str) -> str:
    """Find files by name, such as **/*.conf."""
    machine, folder = context.locate(host, path)
    return await searching.glob(machine, pattern, folder, characters=context.characters)


@also_for_groups
@tool()
async def grep(given: Grep, context: Context) -> str:
    """Search a file or folder for a regular expression."""
    host, path = await file_or_attachment(context, given.host, given.path)
    return await searching.grep(
        host,
        given.pattern,
        path,
        include=given.include,
        ignore_case=given.ignore_case,
        context=given.context,
        characters=context.characters,
        seconds=context.services.config.limits.command_seconds,
        mask=context.services.masker.mask,
    )


@tool(family="files", gist="fetch from a host")
async def fetch_files(context: Context, path: str = ".", host: str = "") -> str:
    """Copy a host's file or folder to a local scratch area, to study it with local tools."""
    return await context.services.scratch.fetch(*context.locate(host, path))


async def text_file(context: Context, host: Host, path: str) -> TextFile | None:
    """The whole file, or None if there is none."""
    data = await host.read_whole(path, context.services.config.limits.file_megabytes)
    return None if data is None else TextFile.decode(data)
