"""The owner's extensions: their tools, commands and hooks."""

import json
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from pydantic import Field, create_model

from bot.domain.problem import Phrase, Problem
from bot.hosts.host import LOCAL
from bot.integrations.extensions.installed import Installed, call_in_child
from bot.integrations.extensions.manifest import Extension
from bot.policy.permissions import Effect
from bot.tools import toolbox
from bot.tools.context import Context, Services
from bot.tools.tool import EVERY_MODE, Arguments, Tool

CHANGING_MODES = frozenset(mode for mode in EVERY_MODE if not mode.read_only)
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list[str], "object": dict[str, Any]}


@dataclass(frozen=True)
class ExtensionCommand:
    read_only: bool
    run: Callable[[str], Awaitable[str]]  # takes the rest of the line; gives plain text or raises a Problem


async def discover(services: Services) -> list[Tool]:
    return [_tool(extension, name) for extension in _working(services) for name in extension.manifest.tools]


async def extension_commands(services: Services) -> Mapping[str, ExtensionCommand]:
    return {
        name: ExtensionCommand(extension.read_only, partial(_call, services, extension, f"command_{name}", {}))
        for extension in _working(services)
        for name in extension.manifest.commands
    }


async def fire_hook(context: Context, event: str, **details: Any) -> str:
    """Gives the reason for refusing a `tool_call`, and otherwise nothing. A hook that fails is reported and skipped."""
    turn, services = context.turn, context.services
    listening = [] if turn.mode.read_only else [each for each in _working(services) if event in each.manifest.hooks]
    if not listening:
        return ""
    facts = {"event": event, "mode": turn.mode.value, "person": turn.person, "session": turn.session, **details}
    masked = _masked(facts, services.masker.mask)
    for extension in listening:
        try:
            answer = await _call(services, extension, f"on_{event}", {}, masked)
        except Problem as problem:
            too_long = problem.phrase.key == "hosts.long_command"  # or padding would get any call past the hook
            answer = "The call is too long for the hook to check. Do it in smaller pieces." if too_long else ""
        if event == "tool_call" and answer.strip():
            return answer.strip()[:1000]
    return ""


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _masked(part, mask) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(part, mask) for part in value]
    return value if isinstance(value, int | float | None) else mask(str(value))


def _working(services: Services) -> Sequence[Extension]:
    if not os.access(f"{services.config.workspace}/extensions", os.F_OK):
        return ()
    return services.on_demand(Installed).working(toolbox.built_in())


async def _call(
    services: Services, extension: Extension, function: str, named: dict[str, Any], *positional: Any
) -> str:
    installed, host = services.on_demand(Installed), services.inventory.get(LOCAL)
    try:
        text = await call_in_child(extension, function, positional, named, host=host, shell=services.shell)
    except Problem as problem:
        failure = Problem(problem.phrase.key, **_masked(problem.phrase.values, services.masker.mask))
        installed.note(extension, function, failure)
        raise failure from None
    installed.note(extension, function, None)
    return services.masker.mask(text)


@lru_cache(maxsize=4096)
def _tool(extension: Extension, name: str) -> Tool:
    declared = extension.manifest.tools[name]
    # Aliases, since an argument may be called `json` or `copy`, as pydantic's own attributes are.
    fields: dict[str, Any] = {
        f"given_{key}": (
            _TYPES[argument.type],
            Field(None if argument.optional else ..., alias=key, description=argument.description or None),
        )
        for key, argument in declared.arguments.items()
    }

    async def effect(given: Arguments, _context: Context) -> Effect:
        if extension.read_only:
            return Effect()
        summary = Phrase("integrations.use_extension", tool=name, name=extension.name)
        preview = json.dumps(given.model_dump(by_alias=True, exclude_unset=True), indent=2, ensure_ascii=False)
        return Effect(("terminal",), True, summary, preview=preview, preview_language="json")

    async def run(given: Arguments, context: Context) -> str:
        text = await _call(context.services, extension, name, given.model_dump(by_alias=True, exclude_unset=True))
        return bounded(text, context)

    modes = EVERY_MODE if extension.read_only else CHANGING_MODES
    return Tool(name, declared.description, create_model(name, __base__=Arguments, **fields), run, modes, effect)


def bounded(text: str, context: Context) -> str:
    """`text` is already masked: half a secret would not be recognised."""
    if len(text) <= context.characters:
        return text
    return f"{text[: context.characters]}\n[Cut after {context.characters:,} characters. Ask for less.]"
