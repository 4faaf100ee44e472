"""Bringing more into reach: skills, tool families, another folder."""

from pathlib import Path

from bot.domain.problem import Phrase
from bot.policy.permissions import Effect
from bot.skills.catalog import MODE_SKILLS
from bot.store import conversations
from bot.store.schema import Tx
from bot.tools import toolbox
from bot.tools.context import Context
from bot.tools.tool import ACTING, Arguments, Refusal, Result, tool


class Name(Arguments):
    name: str


class Folder(Arguments):
    path: str


@tool()
async def load_skill(given: Name, context: Context) -> str:
    """Read a skill's instructions."""
    skills = context.services.catalog.skills()
    if not (skill := skills.get(given.name.strip().lower())):
        raise Refusal(f"No such skill. There are: {', '.join(name for name in skills if name not in MODE_SKILLS)}.")
    has_files = any(file.name.lower() != "skill.md" for file in skill.folder.iterdir())
    return skill.body + (f"\n\nThe skill's other files are in {skill.folder}." if has_files else "")


@tool(alone=True)
async def load_tools(given: Name, context: Context) -> Result:
    """Load a family of tools."""
    known = await toolbox.families(context)
    if given.name not in known:
        raise Refusal(f"No such family in this mode. There are: {', '.join(known)}.")

    def load(tx: Tx) -> None:
        loaded = conversations.get(tx, context.turn.address).families
        conversations.change(tx, context.turn.address, families=tuple(sorted({*loaded, given.name})))

    return Result("Loaded.", commit=load)


async def _real_folder(given: Folder, context: Context) -> Path:
    host, path = context.locate("", given.path)
    info = await host.stat(path)
    if not info or info.kind != "folder":
        raise Refusal(f"{given.path} is not a folder on this machine.")
    return Path(await host.resolve(path))


async def _moving(given: Folder, context: Context) -> Effect:
    """It asks like a command does, since edits in the new folder then count as the workspace's."""
    folder = await _real_folder(given, context)
    if folder.is_relative_to(context.services.config.workspace):
        return Effect()
    return Effect(("terminal",), True, Phrase("agent.move_workspace", path=str(folder)))


@tool(ACTING, effect=_moving, family="files", alone=True)
async def move_workspace(given: Folder, context: Context) -> Result:
    """Make local paths and commands in this conversation start in another folder, such as a repository."""
    folder = await _real_folder(given, context)

    def move(tx: Tx) -> None:
        moved = folder != context.services.config.workspace
        conversations.change(tx, context.turn.address, folder=str(folder) if moved else "")

    return Result(f"Now working in {folder}.", commit=move)


TOOLS = (load_skill, load_tools, move_workspace)
