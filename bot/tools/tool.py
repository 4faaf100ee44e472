"""What a tool is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from inspect import signature
from typing import Any

from pydantic import BaseModel, ConfigDict, create_model, model_validator

from bot.config.schema import Config
from bot.domain.transcript import Image, ToolSpec
from bot.domain.turn import Mode, Turn
from bot.domain.work import Work
from bot.policy.permissions import Effect
from bot.store.schema import Tx
from bot.tools.context import Context

EVERY_MODE = frozenset(Mode)
WITH_PERSON = frozenset({Mode.ASK, Mode.PLAN, Mode.AGENT, Mode.ORCHESTRATOR})
PLANNING = frozenset({Mode.PLAN, Mode.AGENT, Mode.ORCHESTRATOR})
ACTING = frozenset({Mode.AGENT, Mode.ORCHESTRATOR})
EDITING = frozenset({Mode.AGENT, Mode.WRITER})


class Arguments(BaseModel):
    # An unknown argument is an error: a misspelt `host` would send a command to the wrong machine.
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, given: Any) -> Any:
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given


class Refusal(Exception):
    """Tells the model, in English, why a call didn't work and what to do instead."""


@dataclass(frozen=True)
class Result:
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()
    commit: Callable[[Tx], str | None] | None = None  # runs as the result is stored, and may give its text
    ends_turn: bool = False
    then: Work | None = None  # what follows the turn; without `ends_turn`, only if nothing better does
    loads: str = ""  # a family of tools


async def _reads(*_: object, **__: object) -> Effect:
    return Effect()


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[BaseModel]
    run: Callable[[Any, Context], Awaitable[Result | str]]
    modes: frozenset[Mode] = EVERY_MODE
    effect: Callable[[Any, Context], Awaitable[Effect]] = field(default=_reads)
    family: str = ""  # offered only once that family is loaded
    gist: str = ""  # what the prompt says of it until then
    alone: bool = False  # changes the conversation, so it never runs beside other calls
    in_incidents: bool | None = None  # whether an investigation has it; by default, if a read-only subagent does
    when: Callable[[Config], object] | None = None  # the settings that it needs, if any
    usable: Callable[[Config], object] = lambda _: True  # if not, it isn't offered, and a call says what is missing
    schema: dict[str, Any] | None = None  # where the arguments are defined elsewhere, as MCP's are

    def serves(self, turn: Turn) -> bool:
        if not turn.incident:
            return turn.mode in self.modes
        return Mode.READER in self.modes if self.in_incidents is None else self.in_incidents

    @cached_property
    def spec(self) -> ToolSpec:
        if self.schema is not None:
            return ToolSpec(self.name, self.description, self.schema)
        schema = self.arguments.model_json_schema()
        return ToolSpec(self.name, self.description, _lean(schema, schema.get("$defs", {})))


def tool(
    modes: frozenset[Mode] = EVERY_MODE, *, effect: Callable[..., Awaitable[Effect]] = _reads, **options: Any
) -> Callable[[Callable[..., Awaitable[Result | str]]], Tool]:
    """Declare a tool. The function's name, its docstring and its parameters after the context are what the model sees.

    Arguments that are checked or passed on together come as one `Arguments` class, before the context.
    `effect` is called as the function is.
    """

    def declare(run: Callable[..., Awaitable[Result | str]]) -> Tool:
        name, description = run.__name__, " ".join((run.__doc__ or "").split())
        first, *rest = signature(run).parameters.values()
        if first.annotation is not Context:
            return Tool(name, description, first.annotation, run, modes, effect, **options)
        fields: dict[str, Any] = {p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in rest}
        arguments = create_model(name, __base__=Arguments, **fields)
        return Tool(name, description, arguments, _by_name(run), modes, _by_name(effect), **options)

    return declare


def _by_name(function: Callable[..., Any]) -> Callable[[Arguments, Context], Any]:
    return lambda given, context: function(context, **dict(given))


def _lean(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """The schema without references, nulls, titles and defaults, which cost tokens and trip small models."""
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf")}
    if "$ref" in schema:
        return _lean({**definitions[schema["$ref"].rpartition("/")[2]], **rest}, definitions)
    if "anyOf" in schema:
        return _lean({**schema["anyOf"][0], **rest}, definitions)
    lean: dict[str, Any] = {key: schema[key] for key in ("type", "enum", "description", "required") if key in schema}
    if "items" in schema:
        lean["items"] = _lean(schema["items"], definitions)
    if "properties" in schema:
        lean["properties"] = {name: _lean(part, definitions) for name, part in schema["properties"].items()}
    return lean
