"""What a tool is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, model_validator

from bot.domain.modes import Mode
from bot.domain.transcript import Image, ToolSpec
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


A = TypeVar("A", bound=BaseModel)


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


async def _reads(_arguments: Any, _context: Context) -> Effect:
    return Effect()


@dataclass(frozen=True)
class Tool(Generic[A]):
    name: str
    description: str
    arguments: type[A]
    run: Callable[[A, Context], Awaitable[Result | str]]
    modes: frozenset[Mode] = EVERY_MODE
    effect: Callable[[A, Context], Awaitable[Effect]] = field(default=_reads)
    family: str = ""  # offered only once that family is loaded
    alone: bool = False  # changes the conversation, so it never runs beside other calls
    schema: dict[str, Any] | None = None  # where the arguments are defined elsewhere, as MCP's are

    @cached_property
    def spec(self) -> ToolSpec:
        if self.schema is not None:
            return ToolSpec(self.name, self.description, self.schema)
        schema = self.arguments.model_json_schema()
        return ToolSpec(self.name, self.description, _lean(schema, schema.get("$defs", {})))


def tool(
    modes: frozenset[Mode] = EVERY_MODE,
    *,
    effect: Callable[[Any, Context], Awaitable[Effect]] = _reads,
    family: str = "",
    alone: bool = False,
) -> Callable[[Callable[[A, Context], Awaitable[Result | str]]], Tool[A]]:
    """Declare a tool. The function's name, docstring and first annotation are what the model sees."""

    def declare(run: Callable[[A, Context], Awaitable[Result | str]]) -> Tool[A]:
        arguments = next(iter(get_type_hints(run).values()))
        return Tool(run.__name__, " ".join((run.__doc__ or "").split()), arguments, run, modes, effect, family, alone)

    return declare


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
