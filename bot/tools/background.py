"""Starting a command, reading its output later, and stopping it."""

import asyncio
from functools import partial

from pydantic import Field

from bot.domain.problem import Phrase, Problem
from bot.domain.turn import Mode
from bot.i18n.texts import ENGLISH
from bot.integrations.background import Background, Command
from bot.policy.permissions import Effect
from bot.policy.risks import is_validation
from bot.tools.context import Context, Services
from bot.tools.shell import RunCommand, command_effect, execute
from bot.tools.tool import Refusal, Result, tool

FIRST_LOOK_SECONDS = 0.5  # long enough for a typo to show


def stop_all(services: Services, conversation_key: str) -> bool:
    """Whether the conversation had any command running."""
    running = services.on_demand(Background).running(conversation_key)
    for command in running:
        command.stop()
    return bool(running)


def _listed(commands: list[Command]) -> str:
    return "; ".join(f"{command.id} ({command.text[:60]})" for command in commands) or "none"


def _find(context: Context, id: str) -> Command:
    own = context.services.on_demand(Background).of(context.turn.address.key)
    if found := next((command for command in own if command.id == id.strip()), None):
        return found
    raise Refusal(
        f"This conversation has no command {id}. Background commands and their output don't survive a restart "
        f"of the bot: look at what it left behind before you start it again. Known here: {_listed(own[-10:])}."
    )


async def _report(command: Command, context: Context) -> Result:
    task, ended, failed = command.task, command.task.done(), True
    output = await command.output.take(context.services.masker.mask, context.characters, ended)
    if not ended or task.cancelled():
        state, failed = "was stopped." if ended else "is running.", False
    elif isinstance(problem := task.exception(), Problem):
        state = f"failed: {ENGLISH.tell_plain(problem)}"
    elif (outcome := task.result()).exit_code is None:
        state = f"was ended at the {context.services.config.limits.step_seconds} s limit."
    else:
        hint = context.services.shell.caveat(command.text, outcome) if command.confined else ""
        state, failed = f"ended with exit code {outcome.exit_code}. {hint}".strip(), not outcome.ok
    return Result(f"{output.rstrip() or '(no new output)'}\n[Command {command.id} {state}]", failed=failed)


def _require_room(context: Context) -> None:
    background, key = context.services.on_demand(Background), context.turn.address.key
    if not background.has_room(key):
        raise Refusal(f"Too many commands are running. Stop one, or wait. Yours: {_listed(background.running(key))}.")


async def _starting(given: RunCommand, context: Context) -> Effect:
    _require_room(context)
    return await command_effect(given, context)


@tool(effect=_starting, family="background", gist="long commands", in_incidents=False)
async def start_command(given: RunCommand, context: Context) -> Result:
    """Start a long shell command, such as a build or a server, and get its id."""
    confined = not (await command_effect(given, context)).changes
    _require_room(context)
    run = partial(execute, given, context, context.services.config.limits.step_seconds)
    command = context.services.on_demand(Background).start(context.turn.address.key, given.command, confined, run)
    try:
        await command.wait(FIRST_LOOK_SECONDS)
        return await _report(command, context)
    except asyncio.CancelledError:  # nobody would ever learn its id
        command.stop()
        raise


@tool(family="background", in_incidents=False)
async def command_output(
    context: Context, id: str, wait: float = Field(0, ge=0, description="Seconds to wait for it to end")
) -> Result:
    """Get a started command's state, and its output since you last asked."""
    command = _find(context, id)
    await command.wait(min(wait, context.services.config.limits.command_seconds))
    return await _report(command, context)


async def _stopping(context: Context, id: str) -> Effect:
    """Cutting a changing command short is itself a change, though it needs no permission."""
    command = _find(context, id)
    if command.confined or command.task.done():
        return Effect()
    if context.turn.mode is Mode.ORCHESTRATOR and not is_validation(command.text, context.services.rules):
        raise Refusal("Orchestrator stops only reads, tests, lint and type checks. Spawn a write subagent for this.")
    return Effect(changes=True, summary=Phrase("code.stop", command=command.text[:200]))


@tool(effect=_stopping, family="background", in_incidents=False)
async def stop_command(context: Context, id: str) -> Result:
    """Stop a started command and its children."""
    command = _find(context, id)
    command.stop()
    await command.wait()
    return await _report(command, context)
