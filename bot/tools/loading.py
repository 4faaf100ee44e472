"""Bringing more into reach: skills, tool families, another folder."""

from pathlib import Path

from bot.domain.problem import Phrase
from bot.policy.permissions import Effect
from bot.skills.catalog import MODE_SKILLS
from bot.store import conversations
from bot.store.schema import Tx
from bot.tools import toolbox
from bot.tools.context import Context
from bot.tools.tool import ACTING, Refusal, Result, tool


@tool()
async def load_skill(context: Context, name: str) -> str:
    """Read a skill's instructions."""
    skills = context.services.catalog.skills()
    if not (skill := skills.get(name.strip().lower())):
        raise Refusal(f"No such skill. There are: {', '.join(each for each in skills if each not in MODE_SKILLS)}.")
    has_files = any(file.name.lower() != "skill.md" for file in skill.folder.iterdir())
    return skill.body + (f"\n\nThe skill's other files are in {skill.folder}." if has_files else "")


@tool(alone=True)
async def load_tools(context: Context, name: str) -> Result:
    """Load a family of tools."""
    known = await toolbox.families(context)
    if name not in known:
        raise Refusal(f"No such family in this mode. There are: {', '.join(known)}.")
    tools = (await toolbox.every_tool(context.services)).values()
    names = [each.name for each in tools if each.family == name and each.serves(context.turn)]
    return Result(f"Loaded: {', '.join(names[:30])}." if names else "Loaded.", loads=name)


async def _real_folder(context: Context, path: str) -> Path:
    host, located = context.locate("", path)
    info = await host.stat(located)
    if not info or info.kind != "folder":
        raise Refusal(f"{path} is not a folder on this machine.")
    return Path(await host.resolve(located))


async def _moving(context: Context, path: str) -> Effect:
    """It asks like a command does, since edits in the new folder then count as the workspace's."""
    folder = await _real_folder(context, path)
    if folder.is_relative_to(context.services.config.workspace):
        return Effect()
    return Effect(("terminal",), True, Phrase("agent.move_workspace", path=str(folder)))


@tool(ACTING, effect=_moving, family="files", gist="change folder", alone=True)
async def move_workspace(context: Context, path: str) -> Result:
    """Make local paths and commands in this conversation start in another folder, such as a repository."""
    folder = await _real_folder(context, path)

    def move(tx: Tx) -> None:
        moved = folder != context.services.config.workspace
        conversations.change(tx, context.turn.address, folder=str(folder) if moved else "")

    return Result(f"Now working in {folder}.", commit=move)
