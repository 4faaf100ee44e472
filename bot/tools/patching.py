"""Changes that touch several paths at once: patches and moves. They happen whole or not at all."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from pydantic import Field

from bot.domain.problem import Phrase, Problem
from bot.hosts.files.disk import Access, FileInfo
from bot.hosts.files.text import TextFile
from bot.hosts.host import Host
from bot.i18n.texts import ENGLISH
from bot.integrations.patch import BadPatch, apply, created, parse
from bot.policy.permissions import Effect
from bot.tools.code import diagnostics_after_edit
from bot.tools.context import Context
from bot.tools.editing import difference, file_effect, save_text
from bot.tools.reading import text_file
from bot.tools.tool import EDITING, Refusal, tool

MOST_DIAGNOSED = 5


@dataclass(frozen=True)
class _Edit:
    old: str  # the path before; "" creates
    new: str  # the path after; "" deletes
    before: TextFile | None
    seen: str  # the masked text before
    text: str  # the masked text after

    @property
    def told(self) -> str:
        if self.old and self.new:
            return f"Changed {self.new}." if self.old == self.new else f"Moved {self.old} to {self.new}."
        return f"Created {self.new}." if self.new else f"Deleted {self.old}."


async def _edits(context: Context, patch: str, host_name: str) -> list[_Edit]:
    edits: dict[str, _Edit] = {}  # by real path
    name = ""
    try:
        for file in parse(patch):
            name = file.old or file.new
            host, path = context.locate(host_name, name)
            real = await host.resolve(path)
            edit = edits.get(real) or await _unchanged(context, host_name, file.old, file.new)
            targets = {await host.resolve(context.locate(host_name, file.new)[1])} if file.new else set()
            if (real in edits and not file.old == file.new == edit.new) or (targets - {real}) & edits.keys():
                raise BadPatch("The patch names it twice.")
            text = await asyncio.to_thread(apply, edit.text, file.hunks) if file.old else created(file.hunks)
            if not file.new and file.hunks and text.strip():
                raise BadPatch("The file has more lines than the patch deletes.")
            context.services.masker.restore(text, edit.before.text if edit.before else "")
            edits |= dict.fromkeys({real, *targets}, replace(edit, text=text if file.new else ""))
    except BadPatch as fault:
        raise Refusal(f"Nothing was changed. {name + ': ' if name else ''}{fault}") from None
    return list(dict.fromkeys(edits.values()))


async def _unchanged(context: Context, host_name: str, old: str, new: str) -> _Edit:
    if new and new != old:
        await _require_free(*context.locate(host_name, new))
    if old and new != old:
        await _regular_file(*context.locate(host_name, old))
    before = await text_file(context, *context.locate(host_name, old)) if old else None
    if old and before is None:
        raise Refusal(f"Nothing was changed. {old} does not exist; to create it, patch from /dev/null.")
    seen = await asyncio.to_thread(context.services.masker.mask, before.text) if before else ""
    return _Edit(old, new, before, seen, seen)


async def _require_free(host: Host, path: str) -> None:
    if await host.stat(path, follow=False):
        raise Refusal(f"Nothing was changed. {path} already exists, and is never overwritten.")


async def _regular_file(host: Host, path: str) -> FileInfo:
    if not (info := await host.stat(path, follow=False)):
        raise Refusal(f"Nothing was changed. {path} does not exist.")
    if info.kind != "file":
        raise Refusal(f"Nothing was changed. {path} is not a regular file. Use a command for folders and links.")
    return info


class _Changes:
    """Remembers what each path held, so that a failure half way can be taken back."""

    def __init__(self, context: Context, host: str) -> None:
        self._context, self._host = context, context.services.inventory.get(host)
        self._held: list[tuple[str, bytes | None, Access | None]] = []

    async def remember(self, path: str) -> None:
        self._held.append((path, *await self._look(path)))

    async def put(self, path: str, data: bytes | None, like: Access | None = None) -> None:
        await self._context.services.snapshots.change(self._context.scope, self._host.name, path, data, like)

    async def copy(self, path: str, to: str) -> None:
        await _require_free(self._host, to)
        await self.remember(to)
        await self.put(to, *await self._look(path))

    async def delete(self, path: str) -> None:
        await self.remember(path)
        await self.put(path, None)

    async def take_back(self) -> list[str]:
        """Returns the paths for which that failed."""
        stuck = []
        for path, data, access in reversed(self._held):
            try:
                if (await self._look(path))[0] != data:
                    await self.put(path, data, access)
            except Problem:
                stuck.append(path)
        return stuck

    async def _look(self, path: str) -> tuple[bytes | None, Access | None]:
        info = await self._host.stat(path)
        data = await self._host.read(path, limit=info.size + 1) if info else None
        if info and data and len(data) > info.size:
            raise Refusal(f"{path} is being written to.")
        return data, info.access if info else None


@asynccontextmanager
async def _together(context: Context, host: str) -> AsyncIterator[_Changes]:
    changes = _Changes(context, host)
    try:
        yield changes
    except (Problem, Refusal) as error:
        stuck = await changes.take_back()
        cause = ENGLISH.tell_plain(error) if isinstance(error, Problem) else str(error)
        left = f"These may be left changed: {', '.join(stuck)}." if stuck else "Nothing was changed."
        raise Refusal(f"{left} {cause.removeprefix('Nothing was changed. ')}") from None
    except asyncio.CancelledError:
        await asyncio.shield(changes.take_back())
        raise


async def _patching(context: Context, patch: str, host: str) -> Effect:
    edits = await _edits(context, patch, host)
    paths = list(dict.fromkeys(path for edit in edits for path in (edit.old, edit.new) if path))
    summary = Phrase("code.patch", paths=", ".join(paths[:5]) + (", …" if paths[5:] else ""))
    preview = "\n".join(
        f"--- {edit.old or '/dev/null'}\n+++ {edit.new or '/dev/null'}\n{difference(edit.seen, edit.text)}"
        for edit in edits
    )
    classes = ["write"] * any(edit.new for edit in edits) + ["delete"] * any(e.old not in ("", e.new) for e in edits)
    effects = [await file_effect(context, each, host, paths, summary, preview) for each in classes]
    return replace(effects[0], permissions=tuple(dict.fromkeys(name for e in effects for name in e.permissions)))


@tool(EDITING, effect=_patching, family="files", gist="patch")
async def apply_patch(context: Context, patch: str = Field(min_length=1, max_length=1_000_000), host: str = "") -> str:
    """Apply a unified diff to one or more files, all or nothing. Each hunk needs context that occurs only once."""
    edits = await _edits(context, patch, host)
    async with _together(context, host) as changes:
        for edit in edits:
            (machine, old), (_, new) = context.locate(host, edit.old), context.locate(host, edit.new)
            if edit.old and edit.new and edit.old != edit.new:
                await changes.copy(old, new)
            if edit.new:
                await changes.remember(new)
                await save_text(context, machine, new, edit.before, edit.text)
            if edit.old not in ("", edit.new):
                await changes.delete(old)
    written = [] if machine.name else [edit.new for edit in edits if edit.new][:MOST_DIAGNOSED]
    notes = await asyncio.gather(*(diagnostics_after_edit(context, path) for path in written))
    return "\n".join(edit.told for edit in edits) + "".join(notes)


async def _moving(context: Context, path: str, to: str, host: str) -> Effect:
    if to.endswith("/"):
        raise Refusal("`to` must end with the file's name.")
    limit = context.services.config.limits.snapshot_megabytes
    if (await _regular_file(*context.locate(host, path))).size > limit * 2**20:
        raise Refusal(f"{path} is larger than {limit} MB, so its move could not be undone. Use a command.")
    await _require_free(*context.locate(host, to))
    summary = Phrase("code.move", path=path, to=to)
    return await file_effect(context, "delete", host, [path, to], summary)


@tool(EDITING, effect=_moving, family="files", gist="move")
async def move_file(
    context: Context, path: str, to: str = Field(description="The new path, with the file's name"), host: str = ""
) -> str:
    """Move or rename one file. Never overwrites."""
    (_, old), (_, new) = context.locate(host, path), context.locate(host, to)
    async with _together(context, host) as changes:
        await changes.copy(old, new)
        await changes.delete(old)
    return f"Moved {path} to {to}."
