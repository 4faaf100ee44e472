"""Changing files, here or on a host. Every change is snapshotted first."""

import difflib
from collections.abc import Sequence
from pathlib import PurePath
from typing import Literal

from bot.domain.problem import Phrase
from bot.hosts.files.text import TextFile, replace_once
from bot.hosts.host import Host
from bot.policy.permissions import Effect
from bot.policy.secrets import secret_names
from bot.tools.code import diagnostics_after_edit
from bot.tools.context import Context
from bot.tools.reading import text_file
from bot.tools.tool import EDITING, Arguments, Refusal, tool


class Change(Arguments):
    path: str
    host: str = ""
    eol: Literal["lf", "crlf"] | None = None


class WriteFile(Change):
    content: str


class EditFile(Change):
    old: str
    new: str


async def file_effect(
    context: Context, permission: str, host_name: str, paths: Sequence[str], summary: Phrase, diff: str = ""
) -> Effect:
    """`write` covers only the workspace: elsewhere on this machine, writing is worth as much as a command."""
    host = context.services.inventory.get(host_name)
    real = tuple([await host.resolve(context.locate(host_name, path)[1]) for path in paths])
    if host.name:
        permissions = ("remote",) if permission == "write" else ("remote", permission)
    elif all(PurePath(path).is_relative_to(context.folder) for path in real):
        permissions = (permission,)
    else:
        permissions = ("terminal", permission)
    return Effect(permissions, True, summary, host.name, real, preview=diff, preview_language="diff")


async def save_text(
    context: Context, host: Host, path: str, before: TextFile | None, masked_text: str, eol: str | None = None
) -> None:
    """Write what the model wrote, with the real secrets back in place of their masks."""
    original = before.text if before else ""
    if set(secret_names(masked_text)) - set(secret_names(original)):
        raise Refusal("{{secret:NAME}} is filled in only when an approved plan runs. Put this change in a plan.")
    text = context.services.masker.restore(masked_text, original)
    data = (before or TextFile()).encode(text.replace("\r\n", "\n") if before and "\r\n" not in original else text, eol)
    await context.services.snapshots.change(context.scope, host.name, path, data)


def difference(old: str, new: str) -> str:
    return "\n".join(list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=1))[2:])


async def _change(given: WriteFile | EditFile, context: Context) -> tuple[TextFile | None, str, str]:
    """The file, its text as the model sees it, and that text after the change."""
    before = await text_file(context, *context.locate(given.host, given.path))
    seen = context.services.masker.mask(before.text) if before else ""
    if isinstance(given, WriteFile):
        return before, seen, given.content
    if before is None:
        raise Refusal(f"{given.path} does not exist. Use write_file to create it.")
    return before, seen, replace_once(seen, given.old, given.new)


async def _writing(given: WriteFile | EditFile, context: Context) -> Effect:
    before, old, new = await _change(given, context)
    summary = Phrase("agent.edit" if before else "agent.create", path=given.path)
    preview = difference(old, new) + (f"\n\\ → {given.eol.upper()}" if given.eol else "")
    return await file_effect(context, "write", given.host, [given.path], summary, preview)


async def _deleting(context: Context, path: str, host: str) -> Effect:
    return await file_effect(context, "delete", host, [path], Phrase("agent.delete", path=path))


async def _save(given: WriteFile | EditFile, context: Context) -> str:
    before, _, new = await _change(given, context)
    host, path = context.locate(given.host, given.path)
    await save_text(context, host, path, before, new, given.eol)
    diagnostics = "" if host.name else await diagnostics_after_edit(context, given.path)
    return f"{'Changed' if before else 'Created'} {given.path}.{diagnostics}"


@tool(EDITING, effect=_writing)
async def write_file(given: WriteFile, context: Context) -> str:
    """Create or replace a whole file. Its line ends stay, unless `eol` is set."""
    return await _save(given, context)


@tool(EDITING, effect=_writing)
async def edit_file(given: EditFile, context: Context) -> str:
    """Replace `old`, which must occur exactly once in the file, with `new`."""
    return await _save(given, context)


@tool(EDITING, effect=_deleting)
async def delete_file(context: Context, path: str, host: str = "") -> str:
    """Delete one file."""
    machine, located = context.locate(host, path)
    if not await machine.stat(located, follow=False):
        raise Refusal(f"{path} does not exist.")
    await context.services.snapshots.change(context.scope, machine.name, located, None)
    return f"Deleted {path}."
