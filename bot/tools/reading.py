"""Looking at files, here or on a host."""

from pydantic import Field

from bot.hosts.files import attachments, reading, searching
from bot.hosts.host import Host
from bot.tools.context import Context
from bot.tools.tool import Arguments, tool


class Place(Arguments):
    path: str = "."
    host: str = ""


class ReadFile(Arguments):
    path: str
    host: str = ""
    offset: int = Field(1, description="First line; negative counts from the end")
    limit: int | None = Field(None, gt=0, description="Lines")


class Glob(Place):
    pattern: str


class Grep(Place):
    pattern: str
    include: str = Field("", description="File name glob")
    ignore_case: bool = False
    context: int = Field(0, ge=0, le=50)


def _file_or_attachment(given: ReadFile | Grep, context: Context) -> tuple[Host, str]:
    attached = attachments.locate(context.services.config, context.turn.address.key, given.path)
    return attached or context.locate(given.host, given.path)


@tool()
async def read_file(given: ReadFile, context: Context) -> str:
    """Read a text file."""
    host, path = _file_or_attachment(given, context)
    mask = context.services.masker.mask
    return await reading.read_excerpt(
        host, path, start_line=given.offset or 1, lines=given.limit, characters=context.characters, mask=mask
    )


@tool()
async def list_dir(given: Place, context: Context) -> str:
    """List a folder."""
    return await searching.list_dir(*context.locate(given.host, given.path), characters=context.characters)


@tool()
async def glob(given: Glob, context: Context) -> str:
    """Find files by name, such as **/*.conf."""
    host, path = context.locate(given.host, given.path)
    return await searching.glob(host, given.pattern, path, characters=context.characters)


@tool()
async def grep(given: Grep, context: Context) -> str:
    """Search a file or folder for a regular expression."""
    host, path = _file_or_attachment(given, context)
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


@tool(family="files")
async def fetch_files(given: Place, context: Context) -> str:
    """Copy a host's file or folder to a local scratch area, to study it with local tools."""
    return await context.services.scratch.fetch(*context.locate(given.host, given.path))


TOOLS = (read_file, list_dir, glob, grep, fetch_files)
FAMILIES = {"files": "fetch from a host, patch, move"}
