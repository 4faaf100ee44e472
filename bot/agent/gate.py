"""Every tool call passes here: is the tool in this mode, do the arguments fit, may it run, must a person be asked."""

import asyncio
import logging
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from bot.domain.problem import Problem
from bot.domain.transcript import ToolCall
from bot.domain.turn import Mode
from bot.i18n.texts import ENGLISH
from bot.models.repair import repair_arguments
from bot.plans import ledger
from bot.plans.claims import claimant
from bot.plans.format.plan import State
from bot.policy.permissions import Effect, Ruling, Standing, Verdict, decide
from bot.store.database import StoreTrouble
from bot.tools import toolbox
from bot.tools.context import Context
from bot.tools.extensions import fire_hook
from bot.tools.tool import Refusal, Result, Tool

log = logging.getLogger(__name__)

_WAY_OUT = {
    Mode.PLAN: "Planning changes nothing, and no setting or message alters that. Put the change in the plan as a step.",
    Mode.ASK: "Tell the user to switch with /act, or to use /plan.",
    Mode.ORCHESTRATOR: "Spawn a subagent with capabilities: write.",
    Mode.READER: "Report what should be done instead.",
    Mode.WRITER: "Report what should be done instead.",
    Mode.AGENT: "",
}


@dataclass(frozen=True)
class Cleared:
    """A call that may run, now or once a person has allowed it."""

    tool: Tool
    arguments: Any
    effect: Effect
    ruling: Ruling

    @property
    def can_share(self) -> bool:
        """Whether it may run beside other calls."""
        return self.ruling.verdict is Verdict.ALLOW and not self.effect.changes and not self.tool.alone


@dataclass(frozen=True)
class Failure:
    text: str
    problem: Problem | None = None


async def examine(call: ToolCall, context: Context) -> Cleared | Failure:
    try:
        tool = await _find(call.name, context)
        await _require_an_answer(tool, context)
        arguments = _validate(tool, call.arguments)
        effect = await tool.effect(arguments, context)
        ruling = await _rule(effect, context)
    except Exception as error:
        return _failure(call.name, error)
    if ruling.verdict is Verdict.DENY and ruling.reason:
        return Failure(f"Refused: {ENGLISH.tell_plain(ruling.reason)}")
    return Cleared(tool, arguments, effect, ruling)


async def run(cleared: Cleared, context: Context) -> Result | Failure:
    call = {"tool": cleared.tool.name, "arguments": cleared.arguments.model_dump(by_alias=True, exclude_unset=True)}
    try:
        if objection := await fire_hook(context, "tool_call", **call):
            raise Refusal(f"Refused by the owner's hook: {objection}")
        given = await cleared.tool.run(cleared.arguments, context)
        result = Result(given) if isinstance(given, str) else given
        await fire_hook(context, "tool_result", **call, result=result.text, failed=result.failed)
    except Exception as error:
        return _failure(cleared.tool.name, error)
    return result


async def _find(name: str, context: Context) -> Tool:
    mode = context.turn.mode
    if name not in toolbox.built_in():
        await toolbox.connect(context.services)
    tool = (await toolbox.every_tool(context.services)).get(name)
    if tool is None:
        raise Refusal(f"There is no tool {name!r}. Use: {', '.join(t.name for t in await toolbox.offered(context))}.")
    if context.turn.incident and not tool.serves(context.turn):
        raise Refusal(f"Refused: {name} is not available in an investigation, which only reads and files a plan.")
    if not tool.serves(context.turn):
        place = "for this subagent" if mode.subagent else f"in {mode.title()} mode"
        raise Refusal(f"Refused: {name} is not available {place}. {_WAY_OUT[mode]}")
    return tool


async def _require_an_answer(tool: Tool, context: Context) -> None:
    """A subagent's report can wake the model while its card waits."""
    conversation, turn = context.conversation, context.turn
    unanswered = conversation.plan_in_focus and conversation.held_by == conversation.plan
    if unanswered and tool.name != "update_plan" and not (turn.subagent or turn.in_step):
        plan = await context.services.database.read(ledger.get, conversation.plan)
        if plan and plan.state is State.PENDING:
            raise Refusal(f"Refused: {plan.slug} waits for the user's answer. Until then, only update_plan works.")


def _validate(tool: Tool, text: str) -> Any:
    given = repair_arguments(text) if text.strip() else {}
    if given is None:
        raise Refusal("Not run: the arguments are not a valid JSON object. Call the tool again.")
    try:
        return tool.arguments.model_validate(given)
    except ValidationError as invalid:
        faults = [f"{_place(error['loc'])}: {error['msg'].removeprefix('Value error, ')}" for error in invalid.errors()]
        takes = ", ".join(tool.spec.parameters.get("properties", ()))
        raise Refusal(f"Not run: {'; '.join(faults[:8])}. {tool.name} takes: {takes}.") from None


def _place(location: tuple[int | str, ...]) -> str:
    return " ".join(f"#{part + 1}" if isinstance(part, int) else part for part in location) or "arguments"


async def _rule(effect: Effect, context: Context) -> Ruling:
    config, conversation, turn = context.services.config, context.conversation, context.turn
    steering, planned_in = False, ""
    if effect.changes:
        steering = context.services.catalog.steered_by(effect.paths)
        planned_in = await asyncio.to_thread(
            claimant, context.services.database, effect, config.workspace, context.services.inventory, conversation.plan
        )
    settled = conversation.yolo == turn.person, conversation.allowed.get(turn.person, ())
    standing = Standing(turn.mode, config.permissions, *settled, turn.in_step, steering, planned_in)
    return decide(effect, replace(standing, two_person=config.approvals_needed([effect.host]) > 1))


def _failure(name: str, error: Exception) -> Failure:
    if isinstance(error, StoreTrouble):
        raise error
    if isinstance(error, Refusal):
        return Failure(str(error))
    if isinstance(error, Problem):
        return Failure(ENGLISH.tell_plain(error), error)
    log.error("The tool %s failed", name, exc_info=error)
    return Failure(f"{name} failed: {type(error).__name__}: {error}")
