"""Listing folders and searching them by name or content, in words for the model."""

import asyncio
import posixpath
import re
import stat
from datetime import UTC, datetime

from bot.hosts.files.disk import FileInfo
from bot.hosts.files.document import Mask, NotText
from bot.hosts.files.matching import Pattern, Search
from bot.hosts.files.walking import Names, Report, shown_path, walk
from bot.hosts.host import Host, printable

_GLOB_SECONDS = 30
_MOST_CONTEXT = 20


async def list_dir(host: Host, path: str, *, characters: int) -> str:
    found = await host.stat(path)
    entries = [found] if found and found.kind != "folder" else await host.entries(path)
    report = Report(characters)
    for entry in sorted(entries, key=lambda entry: entry.kind != "folder"):
        report.add(_listed(entry))
        if report.full:
            break
    cut = f"Cut: {len(report.lines)} of {len(entries):,} entries. Use `glob` to pick some." if report.full else ""
    return report.text("The folder is empty.", cut)


def _listed(entry: FileInfo) -> str:
    name = printable(posixpath.basename(entry.path))
    name += {"folder": "/", "link": f" -> {printable(entry.target)}", "other": " (special)"}.get(entry.kind, "")
    when = datetime.fromtimestamp(min(max(entry.modified, 0), 2**35), UTC)
    size = f" {entry.size:,} B" if entry.kind == "file" else ""
    return f"{name}  {stat.filemode(entry.mode)[1:]} {entry.uid}:{entry.gid}{size} {when:%Y-%m-%d %H:%MZ}"


async def glob(host: Host, pattern: str, path: str, *, characters: int) -> str:
    """`**` spans folders and `{a,b}` is either. A pattern with no slash matches a name at any depth."""
    parts, anchored = pattern.strip().split("/"), "/" in pattern.strip().rstrip("/")
    fixed = next((index for index, part in enumerate(parts) if re.search(r"[*?[{]", part)), len(parts) - 1)
    if fixed and anchored:
        if not await host.stat(path := posixpath.join(path, "/".join(parts[:fixed]) or "/")):
            return f"No match: {printable(path)} does not exist."
        pattern = "./" + "/".join(parts[fixed:])
    names, report, late = Names(pattern), Report(characters), ""
    try:
        async with asyncio.timeout(_GLOB_SECONDS):
            async for batch in walk(host, path, report, names.may_hold):
                for relative, entry in batch:
                    if names.match(relative):
                        report.add(shown_path(path, relative) + "/" * (entry.kind == "folder"))
                if report.full:
                    break
    except TimeoutError:
        late = f"Stopped after {_GLOB_SECONDS} s, so there may be more. Name a smaller folder."
    return report.text("No match.", late, "Cut: there are more. Narrow the pattern or the path." if report.full else "")


async def grep(
    host: Host,
    pattern: str,
    path: str,
    *,
    include: str = "",
    ignore_case: bool = False,
    context: int = 0,
    characters: int,
    seconds: float,
    mask: Mask,
) -> str:
    """`pattern` is a Perl-style regular expression, tried on each line. `include` is a glob."""
    report, late = Report(characters), ""
    search = Search(host, Pattern(pattern, ignore_case, seconds), min(max(context, 0), _MOST_CONTEXT), report, mask)
    try:
        async with asyncio.timeout(seconds):
            found = await host.stat(path)
            if found and found.kind != "folder":
                await search.file(path, printable(path))
            else:
                await search.folder(path, Names(include))
    except NotText as kind:
        return f"[{printable(path)} is {kind}.]"
    except TimeoutError:
        late = f"Stopped after {seconds:g} s, so there may be more. Use a simpler pattern, a smaller path or `include`."
    cut = "Cut: there are more. Narrow the pattern, the path or `include`." if report.full else ""
    ends = "Line ends are not searched; `read_file` tells CRLF." if re.search(r"\r|\\(r|x0[dD]|015)", pattern) else ""
    return report.text("No match so far." if late else "No match.", late, cut, search.note, ends)
