"""Tool calls that a model wrote into its text, told apart from examples that it only quotes."""

import json
import re
from dataclasses import replace
from typing import Any

from bot.domain.transcript import Completion, Prompt, Role, ToolCall
from bot.models.history import new_call_id
from bot.models.repair import repair_arguments

_OPENING = re.compile(r" {0,3}(?:(?P<fence>`{3,}|~{3,})[ \t]*(?P<label>[^`\s]*)[^`]*$|<tool_call>)")
_MARKER = re.compile(r"^ {0,3}(```+[ \t]*tool_call|<tool_call>)", re.MULTILINE)
_EXAMPLE = re.compile(
    r"(?<![\w./-])(?:(?:examples?|e\.g|for instance|(?:na)?p[řr][ií]klad\w*|ukázk\w+|beispiel|ejemplo|exempl[eo]"
    r"|(?:na )?przykład|(?:на)?пример|(?:на)?приклад)(?![\w/-]|\.\w)"
    r"|looks? like(?: this)?:|like this|such as:|[wc]ould (?:look|be|write|call|use|send|run)\b"
    r"|(?:don't|won't|not|never) (?:actually )?(?:run|execut|call))",
    re.IGNORECASE,
)
_NAME = re.compile(r"""["']name["']\s*:\s*["']([\w.-]+)""")


def with_written_calls(completion: Completion, prompt: Prompt, invited: bool) -> Completion:
    """Turn the calls that end a message into real ones. `invited`: the prompt asked for calls in this form."""
    message = completion.message
    if message.calls or not prompt.tools or "{" not in message.text:
        return completion
    lead, blocks = _closing_blocks(message.text)
    if not blocks and message.text.lstrip().startswith("{"):
        lead, blocks = "", [("json", message.text)]
    calls = [_call(label, body, lead, prompt) for label, body in blocks]
    if not calls or None in calls or _EXAMPLE.search(lead.rpartition("\n\n")[2]):
        return completion
    if any(_is_echo(body, prompt, invited) for _, body in blocks):
        return completion
    return replace(completion, message=replace(message, text=lead, calls=tuple(filter(None, calls))))


def before_calls(text: str) -> str:
    """The part of a growing text that is fit to show."""
    marker = _MARKER.search(text) if "tool_call" in text else None
    return text[: marker.start()].rstrip() if marker else text


def _closing_blocks(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The prose, and the label and body of each top-level block that no prose follows."""
    blocks: list[tuple[str, list[str]]] = []
    lines, start, closing = text.split("\n"), 0, ""
    for number, line in enumerate(lines):
        if not closing and (opening := _OPENING.match(line)):
            start = start if blocks else number
            blocks.append((opening["label"].lower() if opening["fence"] else "tool_call", []))
            closing, line = opening["fence"] or "</tool_call>", line[opening.end() :]
        if not closing:
            blocks = [] if line.strip() else blocks
        elif closing[0] == "<" and line.rstrip().endswith(closing):
            blocks[-1][1].append(line.rstrip().removesuffix(closing))
            closing = ""
        elif line.strip().startswith(closing) and not line.strip().strip(closing[0]):
            closing = ""
        else:
            blocks[-1][1].append(line)
    return "\n".join(lines[:start]).strip(), [(label, "\n".join(body)) for label, body in blocks]


def _call(label: str, body: str, lead: str, prompt: Prompt) -> ToolCall | None:
    found: dict[str, Any] = repair_arguments(body) or {}
    name, key = found.get("name"), "parameters" if "parameters" in found else "arguments"
    if label != "tool_call":  # plain JSON is a call only where it can be nothing else
        offered = any(tool.name == name for tool in prompt.tools)
        if lead or label not in ("", "json") or not offered or found.keys() != {"name", key}:
            return None
    if not isinstance(name, str):  # broken: the gate refuses it, and the model is told why
        named = _NAME.search(body)
        return ToolCall(new_call_id(), named[1] if named else "unnamed", body.strip())
    arguments = found[key] if key in found else {field: value for field, value in found.items() if field != "name"}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return ToolCall(new_call_id(), name, text)


def _is_echo(body: str, prompt: Prompt, invited: bool) -> bool:
    """Whether the model is only showing what a file said or, having a better way to call, what a person said."""
    sources = (Role.TOOL,) if invited else (Role.TOOL, Role.USER)
    bare = "".join(body.split())
    return any(bare in "".join(m.text.split()) for m in prompt.messages if m.role in sources and not m.failed)
