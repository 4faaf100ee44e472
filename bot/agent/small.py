"""A small model can't steer itself, so code takes it through the phases, with few tools and narrow schemas."""

from collections.abc import Sequence
from typing import Any

from bot.domain.modes import Mode
from bot.domain.transcript import ToolSpec
from bot.tools.context import Context
from bot.tools.tool import Tool

EXPLORING_ROUNDS = 3

_TEXT = {"type": "string"}
_ARGUMENTS = {
    "read_file": ("path",),
    "list_dir": ("path",),
    "run_command": ("command",),
    "edit_file": ("path", "old", "new"),
    "write_file": ("path", "content"),
}


def few_tools(tools: Sequence[Tool[Any]], context: Context, hosts: Sequence[str]) -> tuple[ToolSpec, ...]:
    """`hosts` are those that the task names. Left to choose, a small model forgets `host` or invents one."""
    turn, where = context.turn, {"host": {"type": "string", "enum": list(hosts)}} if hosts else {}

    def fields(*names: str) -> dict[str, Any]:
        return _all_of(where | dict.fromkeys(names, _TEXT))

    explored = turn.rounds >= EXPLORING_ROUNDS or len(set(turn.recent)) < len(turn.recent)
    if turn.mode is not Mode.PLAN or not explored:
        usable = (tool for tool in tools if tool.name in _ARGUMENTS)
        return tuple(ToolSpec(tool.name, tool.description, fields(*_ARGUMENTS[tool.name])) for tool in usable)
    step = {"anyOf": [fields("path", "old", "new", "text"), fields("command", "text")]}
    plan = {
        "title": _TEXT,
        "context": _TEXT,
        "steps": {"type": "array", "items": step, "minItems": 1, "maxItems": 2},
        "verification": {"type": "array", "items": fields("command", "text"), "maxItems": 1},
    }
    return (ToolSpec("update_plan" if context.conversation.plan else "create_plan", "File the plan.", _all_of(plan)),)


def _all_of(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}
