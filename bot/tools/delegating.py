"""Starting and steering subagents."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from bot.bus import subagents as bus
from bot.domain.turn import Mode
from bot.store import subagents, transcripts
from bot.store.schema import Tx
from bot.tools.context import Context
from bot.tools.tool import WITH_PERSON, Refusal, Result, tool


def _as_one_word(given: Any) -> Any:
    words = [str(word).lower() for word in (given if isinstance(given, list) else [given])]
    if "write" in words:
        return "write"
    return "read" if all(word.startswith("read") or not word for word in words) else given


@tool(WITH_PERSON, alone=True)
async def spawn_subagent(
    context: Context,
    task: str = Field(min_length=1),
    capabilities: Annotated[Literal["read", "write"], BeforeValidator(_as_one_word)] = "read",
    model: str = "",
) -> Result:
    """Start a subagent on one independent part of a big task. It sees only `task`. Its result comes as a message."""
    mode = Mode.WRITER if capabilities == "write" else Mode.READER
    if mode is Mode.WRITER and context.turn.mode.read_only:
        raise Refusal("Subagents are read-only in this mode. Only the user can leave it, with /act.")
    limit = context.services.config.limits.subagents
    if len(await context.services.database.read(subagents.awaited, context.turn.address)) >= limit:
        raise Refusal(f"{limit} subagents are working already. End your turn and wait for them.")
    if model and model not in context.services.roster.names:
        raise Refusal(f"Unknown model. Leave it out, or use one of: {', '.join(context.services.roster.names)}.")

    def spawn(tx: Tx) -> str:
        subagent = bus.spawn(tx, context.turn, task, mode, model=model)
        return f"Started subagent {subagent}. Don't wait for it: end your turn with one short line."

    return Result("", commit=spawn)


@tool(WITH_PERSON, family="agents", gist="steer", alone=True)
async def steer_subagent(context: Context, id: str, message: str) -> Result:
    """Send a working subagent a correction."""
    working = await context.services.database.read(subagents.find, context.turn.address, (subagents.State.WORKING,))
    if not (target := next((each for each in working if each.id == id), None)):
        raise Refusal(f"No such subagent is working. Working: {', '.join(each.id for each in working) or 'none'}.")
    if target.writes and (context.turn.mode.read_only or (context.turn.in_step and target.task != context.turn.task)):
        raise Refusal("That subagent can change things, so it can't be steered from here.")
    text = f"[Steering from the agent that started you]\n{message}"
    return Result("Sent.", commit=lambda tx: transcripts.post_mail(tx, id, text))


@tool(WITH_PERSON, family="agents", gist="list models")
async def resolve_models(context: Context) -> str:
    """List the models that spawn_subagent can name, and each role's default."""
    config = context.services.config
    models = {"default": config.model, **config.models}
    lines = [f"{name}: {model.provider} {model.name}" for name, model in models.items() if model]
    return "\n".join([*lines, *(f"role {role} uses {name}" for role, name in config.roles.items())])
