"""Tool calls written as text: teaching that to a model without native ones, and reading them from any model."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from bot.domain.package_data import data_text
from bot.domain.transcript import Completion, Message, Prompt, Role, ToolCall, ToolSpec
from bot.models.history import arguments_of, new_call_id, tidy
from bot.models.model import Model, OnText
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


class TextProtocol:
    small = False

    def __init__(self, model: Model) -> None:
        self._model = model
        self.name, self.context_tokens = model.name, model.context_tokens

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Completion:
        system = "\n\n".join(filter(None, (prompt.system, _manual(prompt.tools))))
        plain = replace(prompt, system=system, tools=(), messages=as_text(prompt.messages, _fenced))
        completion = await self._model.complete(plain, (lambda text: on_text(before_calls(text))) if on_text else None)
        return with_written_calls(completion, prompt, invited=True)


def as_text(messages: Iterable[Message], write: Callable[[Message], str]) -> tuple[Message, ...]:
    """A history of only user and assistant text. `write` spells out an assistant's message."""
    names: dict[str, str] = {}
    plain = []
    for message in tidy(messages):
        if message.role == Role.ASSISTANT:
            names |= {call.id: call.name for call in message.calls}
            plain.append(Message(Role.ASSISTANT, write(message)))
        elif message.role == Role.TOOL:
            body = message.text.replace("</tool_result", "<\\/tool_result")
            head = f'<tool_result name="{names[message.call_id]}"{" failed" * message.failed}>'
            plain.append(Message(Role.USER, f"{head}\n{body}\n</tool_result>", images=message.images))
        else:
            plain.append(message)
    return tuple(plain)


def call_json(call: ToolCall) -> str:
    return json.dumps({"name": call.name, "arguments": arguments_of(call)}, ensure_ascii=False)


def _fenced(message: Message) -> str:
    return "\n".join([message.text, *(f"```tool_call\n{call_json(call)}\n```" for call in message.calls)]).strip()


def _manual(tools: tuple[ToolSpec, ...]) -> str:
    entries = (f"- {t.name}: {t.description} {json.dumps(t.parameters, separators=(',', ':'))}" for t in tools)
    return data_text("models/text_protocol.md") + "\n".join(entries) if tools else ""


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
