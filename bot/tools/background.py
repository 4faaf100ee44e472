"""Starting a command, reading its output later, and stopping it."""

import asyncio
import time
from collections.abc import Callable

from pydantic import Field

from bot.domain.problem import Phrase
from bot.domain.turn import Mode
from bot.integrations.background import Ending
from bot.policy.permissions import Effect
from bot.policy.risks import is_validation
from bot.store import background as store
from bot.store.background import Command
from bot.tools.context import Context, Services
from bot.tools.shell import RunCommand, command_effect, execute
from bot.tools.tool import Refusal, Result, tool

FIRST_LOOK_SECONDS = 0.5  # long enough for a typo to show
LOOK_SECONDS = 0.1
MOST_IN_CONVERSATION = 4

_LOST = (
    "was lost in a crash or restart of the bot, and may still be running. "
    "Look at what it left behind before you start it again."
)


async def stop_all(services: Services, conversation_key: str) -> bool:
    """Whether the conversation had any command running."""
    ids = [command.id for command in await services.database.read(store.of, conversation_key) if command.running]
    if ids:
        await services.background.stop(*ids)
    return bool(ids)


def _listed(commands: list[Command]) -> str:
    return "; ".join(f"{command.id} ({command.text[:60]})" for command in commands) or "none"


async def _own(context: Context) -> list[Command]:
    return await context.services.database.read(store.of, context.turn.address.key)


async def _find(context: Context, id: str) -> Command:
    own = await _own(context)
    if found := next((command for command in own if command.id == id.strip()), None):
        return found
    raise Refusal(f"This conversation has no command {id}. Known here: {_listed(own[-10:])}.")


async def _report(context: Context, id: str, wait: float) -> Result:
    deadline = time.monotonic() + wait
    while (command := await _find(context, id)).running and (left := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(left, LOOK_SECONDS))
    command, output = await context.services.database.do(store.take_output, command.id)
    state = command.ending or ("is running." if command.running else _LOST)
    output = store.last_of(output, context.characters).rstrip() or "(no new output)"
    return Result(f"{output}\n[Command {command.id} {state}]", failed=command.failed or state == _LOST)


async def _starting(given: RunCommand, context: Context) -> Effect:
    running = [command for command in await _own(context) if command.running]
    if len(running) >= MOST_IN_CONVERSATION or context.services.background.is_full:
        raise Refusal(f"Too many commands are running. Stop one, or wait. Yours: {_listed(running)}.")
    return await command_effect(given, context)


@tool(effect=_starting, family="background", gist="long commands", in_incidents=False)
async def start_command(given: RunCommand, context: Context) -> Result:
    """Start a long shell command, such as a build or a server, and get its id."""
    services, seconds = context.services, context.services.config.limits.step_seconds
    confined = not (await _starting(given, context)).changes

    async def run(sink: Callable[[bytes], None]) -> Ending:
        if (outcome := await execute(given, context, seconds, sink)).exit_code is None:
            return f"was ended at the {seconds} s limit.", True
        hint = services.shell.caveat(given.command, outcome) if confined else ""
        return f"ended with exit code {outcome.exit_code}. {hint}".strip(), not outcome.ok

    id = await services.background.start(context.turn.address.key, given.command, confined, run)
    try:
        return await _report(context, id, FIRST_LOOK_SECONDS)
    except BaseException:  # nobody would ever learn its id
        services.background.stop_here(id)
        raise


@tool(family="background", in_incidents=False)
async def command_output(
    context: Context, id: str, wait: float = Field(0, ge=0, description="Seconds to wait for it to end")
) -> Result:
    """Get a started command's state, and its output since you last asked."""
    return await _report(context, id, min(wait, context.services.config.limits.command_seconds))


async def _stopping(context: Context, id: str) -> Effect:
    """Cutting a changing command short is itself a change, though it needs no permission."""
    command = await _find(context, id)
    if command.confined or not command.running:
        return Effect()
    if context.turn.mode is Mode.ORCHESTRATOR and not is_validation(command.text, context.services.rules):
        raise Refusal("Orchestrator stops only reads, tests, lint and type checks. Spawn a write subagent for this.")
    return Effect(changes=True, summary=Phrase("code.stop", command=command.text[:200]))


@tool(effect=_stopping, family="background", in_incidents=False)
async def stop_command(context: Context, id: str) -> Result:
    """Stop a started command and its children."""
    await context.services.background.stop((await _find(context, id)).id)
    return await _report(context, id, 2 * store.SILENT_SECONDS)
