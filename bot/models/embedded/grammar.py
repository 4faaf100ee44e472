"""The JSON that a small model is made to write: a call to an offered tool or a plain answer, of bounded length."""

import json
import re
from typing import Any

from bot.domain.transcript import Message, Role, ToolCall, ToolSpec
from bot.models.history import new_call_id
from bot.models.repair import repair_arguments
from bot.models.text_protocol import call_json

MAX_ANSWER = 1200  # characters
MAX_STRING = 300
MAX_ITEMS = 4

Json = dict[str, Any]
REPLY = ToolSpec(
    "reply",
    "Say something to the user: a greeting, or what a tool's result showed.",
    {"type": "object", "properties": {"text": {"type": "string", "minLength": 1}}, "required": ["text"]},
)
AFTER_RESULT = "Now use reply to tell the user what the result shows, unless you need a different tool first."
_ANSWER = re.compile(
    r'\s*\{\s*"name"\s*:\s*"reply"\s*,\s*"arguments"\s*:\s*\{\s*"text"\s*:\s*("(?:[^"\\]|\\[^u]|\\u[0-9a-fA-F]{4})*)'
)


def choices(tools: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
    """A lone tool must be called: that is how code leads a small model through a task.

    A plain answer is one more tool, because given a form of its own the model takes it and makes up the facts.
    """
    return tools if len(tools) == 1 else (*tools, REPLY)


def schema_for(tools: tuple[ToolSpec, ...]) -> Json:
    def arguments(tool: ToolSpec) -> Json:
        answer = {"type": "string", "minLength": 1, "maxLength": MAX_ANSWER}
        return _record(text=answer) if tool is REPLY else _bounded(tool.parameters)

    return {"anyOf": [_record(name={"const": tool.name}, arguments=arguments(tool)) for tool in choices(tools)]}


def instructions(tools: tuple[ToolSpec, ...]) -> str:
    lines = [f"- {tool.name}({_outline(tool.parameters)[1:-1]}): {tool.description}" for tool in choices(tools)]
    return "\n".join(["Tools:", *lines, 'Pick the one tool that fits, as JSON: {"name": "<tool>", "arguments": {...}}'])


def written(message: Message) -> str:
    """An earlier message, in the form that the next one must take."""
    return "\n".join(map(call_json, message.calls or [ToolCall("", REPLY.name, json.dumps({"text": message.text}))]))


def read(text: str) -> Message:
    if _ANSWER.match(text):
        return Message(Role.ASSISTANT, answer_so_far(text))
    if called := repair_arguments(text):
        call = ToolCall(new_call_id(), called["name"], json.dumps(called["arguments"], ensure_ascii=False))
    else:  # cut off
        named = re.search(r'"name"\s*:\s*"([^"]+)"', text)
        call = ToolCall(new_call_id(), named[1] if named else "unnamed", text)
    return Message(Role.ASSISTANT, calls=(call,))


def answer_so_far(text: str) -> str:
    found = _ANSWER.match(text)
    return str(json.loads(found[1] + '"', strict=False)).encode(errors="replace").decode() if found else ""


def _record(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _bounded(schema: Any) -> Json:
    """Keeps only what llama.cpp's grammars enforce, with an end to everything and nothing required left empty."""
    schema = schema if isinstance(schema, dict) else {}
    kind = schema.get("type", "string")
    if fixed := {key: schema[key] for key in ("const", "enum") if key in schema}:
        return fixed
    options = schema.get("anyOf") or schema.get("oneOf")
    if options := options or (isinstance(kind, list) and [schema | {"type": each} for each in kind]):
        return {"anyOf": [_bounded(option) for option in options]}
    if kind == "object":
        required, parts = schema.get("required", []), schema.get("properties", {})
        filled = {name: {"minItems": 1, "minLength": 1} | parts[name] for name in required if name in parts}
        return _record(**{name: _bounded(part) for name, part in (parts | filled).items()}) | {"required": required}
    if kind == "array":
        least = schema.get("minItems", 0)
        most = max(least, min(schema.get("maxItems", MAX_ITEMS), MAX_ITEMS))
        return {"type": kind, "items": _bounded(schema.get("items")), "minItems": least, "maxItems": most}
    if kind == "string":
        least = schema.get("minLength", 0)
        return {
            "type": kind,
            "minLength": least,
            "maxLength": max(least, min(schema.get("maxLength", MAX_STRING), MAX_STRING)),
        }
    limits = {
        key: schema[key] for key in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum") if key in schema
    }
    return {"type": kind, **limits}


def _outline(schema: Json) -> str:
    """The names in a schema, such as `{title, steps[{text, command?}]}`."""
    if "anyOf" in schema:
        return " or ".join(filter(None, map(_outline, schema["anyOf"])))
    if schema.get("type") == "array":
        return f"[{_outline(schema.get('items') or {})}]"
    if schema.get("type") != "object":
        return ""
    required, properties = schema.get("required", []), schema.get("properties", {})
    return "{" + ", ".join(f"{n}{'?' * (n not in required)}{_outline(part)}" for n, part in properties.items()) + "}"
