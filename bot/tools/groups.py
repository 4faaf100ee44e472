"""Letting a tool that reads one host take a group."""

import asyncio
from dataclasses import replace
from typing import Any

from bot.domain.problem import Problem
from bot.domain.waiting import side_by_side
from bot.hosts.host import UnknownHostKey
from bot.i18n.texts import ENGLISH
from bot.plans import values
from bot.policy.permissions import Effect
from bot.tools.context import Context
from bot.tools.extensions import fire_hook
from bot.tools.folding import Answer, fold
from bot.tools.tool import Refusal, Result, Tool


def also_for_groups(tool: Tool) -> Tool:
    """Only a plain read goes to a group: permissions and the two-person rule are judged for one host."""

    async def effect(given: Any, context: Context) -> Effect:
        if not context.services.inventory.is_group(given.host):
            return await tool.effect(given, context)
        for each in _calls(given, context):
            if await tool.effect(each, context) != Effect():
                raise Refusal("Refused: a group can only be read. Name one host, or make a plan to change them all.")
            await asyncio.sleep(0)  # judging a command for hundreds of hosts must not hold up other chats
        return Effect()

    async def run(given: Any, context: Context) -> Result | str:
        if not context.services.inventory.is_group(given.host):
            return await tool.run(given, context)
        calls, inside = list(_calls(given, context)), replace(context, in_group=True)
        limit = context.services.config.limits.parallel_hosts
        found = await side_by_side(lambda each: _answer(tool, each, inside), calls, limit)
        answers = {each.host or "local": answer for each, answer in zip(calls, found, strict=True)}
        text = await asyncio.to_thread(fold, answers, context.characters)
        return Result(text, failed=all(answer.failed for answer in answers.values()))

    return replace(tool, effect=effect, run=run)


def _calls(given: Any, context: Context) -> list[Any]:
    """One for each host. An unknown name fails the whole call."""
    inventory = context.services.inventory
    if not (names := inventory.members(given.host)):
        raise Refusal("Not run: `host` lists no host.")
    return [_for_host(given, inventory.get(name).name, context) for name in names]


def _for_host(given: Any, host: str, context: Context) -> Any:
    """A command may name each host and its variables, as a plan's step does."""
    own, settings = {"host": host}, context.services.config.hosts.get(host)
    if command := getattr(given, "command", ""):
        known = {**(settings.vars if settings else {}), "name": host or "local"}
        own["command"] = values.spelt_out(command, {f"host:{name}": value for name, value in known.items()})
    return given.model_copy(update=own)


async def _answer(tool: Tool, given: Any, context: Context) -> Answer:
    mask = context.services.masker.mask
    try:
        # A hook that guards one host can't know that a group holds it.
        arguments = given.model_dump(exclude_unset=True)
        if objection := await fire_hook(context, "tool_call", tool=tool.name, arguments=arguments):
            raise Refusal(f"Refused by the owner's hook: {objection}")
        result = await tool.run(given, context)
    except Refusal as refusal:
        return Answer(mask(str(refusal)), True, (str(refusal),))
    except Problem as problem:
        advice = " Ask the user to send /hosts for that." if isinstance(problem, UnknownHostKey) else ""
        kind = problem.phrase.key, str(problem.phrase.values.get("reason"))
        return Answer(mask(ENGLISH.tell_plain(problem)) + advice, True, kind)
    result = Result(result) if isinstance(result, str) else result
    return Answer(result.text.removesuffix("\n"), result.failed)
