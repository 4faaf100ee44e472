"""Tools for models without function calling: calls are fenced blocks, and results come back as user messages."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace

from bot.domain.package_data import data_text
from bot.domain.transcript import Completion, Message, Prompt, Role, ToolCall, ToolSpec
from bot.models.history import arguments_of, tidy
from bot.models.model import Model, OnText
from bot.models.text_tool_calls import before_calls, with_written_calls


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
