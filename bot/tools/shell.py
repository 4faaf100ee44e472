"""Running commands: in the sandbox when they only read, with the account's rights when a person allowed them."""

import asyncio
from collections.abc import Callable

from pydantic import Field

from bot.domain.problem import Phrase, Problem
from bot.domain.turn import Mode
from bot.hosts.commands import IN_ORDER, Outcome
from bot.i18n.texts import ENGLISH
from bot.policy.commands.classify import classify
from bot.policy.permissions import Effect
from bot.policy.risks import is_validation, named_paths
from bot.policy.secrets import has_mask, secret_names
from bot.tools.context import Context
from bot.tools.groups import also_for_groups
from bot.tools.tool import Arguments, Refusal, Result, tool


class RunCommand(Arguments):
    command: str = Field(min_length=1)
    host: str = ""


def _is_confined(given: RunCommand, context: Context) -> bool:
    return context.turn.mode.read_only or classify(given.command, context.services.rules).read_only


async def command_effect(given: RunCommand, context: Context) -> Effect:
    host = context.services.inventory.get(given.host)
    if _is_confined(given, context):
        return Effect()
    if context.turn.mode is Mode.ORCHESTRATOR and not is_validation(given.command, context.services.rules):
        raise Refusal("Orchestrator runs only reads, tests, lint and type checks. Spawn a write subagent for this.")
    if has_mask(given.command) or secret_names(given.command):
        raise Refusal("A mask is not the real value, and {{secret:NAME}} is filled in only when an approved plan runs.")
    named = [] if host.name else [*named_paths(given.command), *given.command.split()[1:50]]
    paths = tuple([await host.resolve(context.locate("", path)[1]) for path in dict.fromkeys(named) if len(path) < 255])
    permissions = ("remote",) if host.name else ("terminal",)
    return Effect(permissions, True, Phrase("agent.command"), host.name, paths, given.command, given.command, "sh")


async def execute(given: RunCommand, context: Context, seconds: float, sink: Callable[[bytes], None] | None) -> Outcome:
    command, keep = context.in_folder(given.host, given.command), context.characters
    if _is_confined(given, context):  # `cd` is a read, so the line is classified the same with it
        return await context.services.shell.run(
            given.host, command, seconds=seconds, sink=sink, keep=keep, in_order=True
        )
    return await context.services.inventory.get(given.host).run(
        IN_ORDER + command, seconds=seconds, sink=sink, keep=keep
    )


@also_for_groups
@tool(effect=command_effect)
async def run_command(given: RunCommand, context: Context) -> Result:
    """Run a non-interactive shell command. On a group it may hold {{host:name}}."""
    seconds = context.services.config.limits.command_seconds
    with context.services.scratch.spool() as spool:
        try:
            outcome = await execute(given, context, seconds, None if context.in_group else spool.write)
        except Problem as problem:
            if not problem.phrase.key.startswith("sandbox."):
                raise
            hint = context.services.shell.hint(given.command)
            raise Refusal(f"Refused: {ENGLISH.tell_plain(problem)} {hint}") from None
    lines = [await asyncio.to_thread(context.services.masker.mask, outcome.text.rstrip()) or "(no output)"]
    if outcome.cut:
        more = "Ask one host" if context.in_group else f"Page or grep the local file {spool.path}"
        lines.append(f"[Cut: {outcome.total_bytes:,} bytes in all. {more} for more.]")
    if outcome.exit_code is None:
        lines.append(f"[Ended at the {seconds} s limit. This is the output so far.]")
    elif outcome.exit_code:
        lines.append(f"[Exit code {outcome.exit_code}]")
    if _is_confined(given, context) and (hint := context.services.shell.caveat(given.command, outcome)):
        lines.append(f"[{hint}]")
    return Result("\n".join(lines), failed=not outcome.ok)
