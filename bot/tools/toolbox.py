"""Which tools exist, and which a turn is offered.

A module of this package adds the tools that it declares, and those that its `async def discover(services)` finds
(after `prepare`, if that takes a connection; their family is then the module's `FAMILY`).
"""

import importlib
import pkgutil
import time
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType

from bot.config.schema import Config
from bot.tools.context import Context, Services
from bot.tools.tool import Tool

USABLE_SECONDS = 10


class _Usable:
    """Looking for a tool's programs takes dozens of system calls, so the answers are kept for a while."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._known: dict[object, tuple[bool, float]] = {}

    def __call__(self, tool: Tool) -> bool:
        usable, until = self._known.get(tool.usable, (False, 0))
        if time.monotonic() >= until:
            usable = bool(tool.usable(self._config))
            self._known[tool.usable] = usable, time.monotonic() + USABLE_SECONDS
        return usable


@cache
def _modules() -> list[ModuleType]:
    names = sorted(module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    return [importlib.import_module(f"bot.tools.{name}") for name in names]


@cache
def _declared(module: ModuleType) -> list[Tool]:
    return [value for value in vars(module).values() if isinstance(value, Tool)]


def built_in(*, optional: bool = False) -> dict[str, Tool]:
    """`optional` adds those that exist only with some setting."""
    return {tool.name: tool for module in _modules() for tool in _declared(module) if optional or not tool.when}


async def every_tool(services: Services) -> dict[str, Tool]:
    """A discovered tool can never take a built-in one's name."""
    always, found = built_in(), []
    for module in _modules():
        found += [tool for tool in _declared(module) if tool.when and tool.when(services.config)]
        found += await module.discover(services) if hasattr(module, "discover") else []
    return always | {tool.name: tool for tool in found if tool.name not in always}


async def connect(services: Services, families: Collection[str] | None = None) -> None:
    """Connect to whatever has tools that `discover` can't know before: for these families, or for all."""
    for module in _modules():
        if hasattr(module, "prepare") and (families is None or module.FAMILY in families):
            await module.prepare(services)


async def offered(context: Context) -> Sequence[Tool]:
    loaded = ("", *context.conversation.families)
    await connect(context.services, loaded)
    return [tool for tool in await _of_mode(context) if tool.family in loaded]


async def families(context: Context) -> dict[str, str]:
    """Each with a few words on what it can do here, in this mode."""
    gists: dict[str, list[str]] = {}
    for tool in await _of_mode(context):
        if tool.family and tool.gist:
            gists.setdefault(tool.family, []).append(tool.gist)
    return {family: ", ".join(words) for family, words in sorted(gists.items())}


async def _of_mode(context: Context) -> list[Tool]:
    tools, is_usable = (await every_tool(context.services)).values(), context.services.on_demand(_Usable)
    return [tool for tool in tools if tool.serves(context.turn) and is_usable(tool)]
