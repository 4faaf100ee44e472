"""OpenAI's Chat Completions, as the many servers that imitate it speak it."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from bot.domain.transcript import Message, Prompt, Role, ToolCall, ToolSpec, Usage
from bot.models.history import alternating, arguments_of
from bot.models.model import ApiFailure
from bot.models.providers.api import Answer, ApiModel, Json, json_text
from bot.models.transport import DONE


class ChatCompletions(ApiModel):
    PATH = "/chat/completions"
    NAME = "default"  # a server with one model ignores the name
    CONTEXT_TOKENS = 128_000
    OPTIONAL = ("stream_options", "max_tokens", "max_completion_tokens")

    def url(self, base: str) -> str:
        base, mark, query = base.partition("?")
        base = base.rstrip("/").removesuffix(self.PATH)
        return base + ("" if urlsplit(base).path else "/v1") + self.PATH + mark + query

    def body(self, prompt: Prompt) -> Json:
        messages = [{"role": "system", "content": prompt.system}] if prompt.system else []
        messages += [self._message(message) for message in alternating(prompt.messages)]
        body: Json = {"model": self.name, "messages": messages, "stream": True}
        body["stream_options"] = {"include_usage": True}
        if prompt.tools:
            body["tools"] = [function(tool) for tool in prompt.tools]
        if limit := self.config.max_output_tokens:
            body["max_completion_tokens" if "max_tokens" in self._refused_fields else "max_tokens"] = limit
        if prompt.thinking:
            body["reasoning_effort"] = "none" if prompt.thinking == "off" else prompt.thinking
        return body

    def answer(self, body: Json) -> Answer:
        return _Answer()

    def _message(self, message: Message) -> Json:
        wire: Json = {"role": message.role.value, "content": message.text}
        if message.role == Role.TOOL:
            wire["tool_call_id"] = message.call_id
        if message.images:
            urls = [f"data:{image.media_type};base64,{image.base64}" for image in message.images]
            wire["content"] = [{"type": "text", "text": message.text}] if message.text else []
            wire["content"] += [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        if message.calls:
            state = self.state_of(message)
            wire |= {"content": message.text or None, **state.get("message", {})}
            extras = state.get("calls") or [{}] * len(message.calls)
            wire["tool_calls"] = [_call(call) | extra for call, extra in zip(message.calls, extras, strict=True)]
        return wire


def function(tool: ToolSpec) -> Json:
    declared = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": declared}


def _call(call: ToolCall) -> Json:
    called = {"name": call.name, "arguments": json_text(arguments_of(call))}
    return {"id": call.id, "type": "function", "function": called}


@dataclass
class _Call:
    index: Any
    id: str
    name: str = ""
    arguments: str = ""
    extra: Any = None


class _Answer(Answer):
    def __init__(self) -> None:
        super().__init__()
        self._growing: list[_Call] = []
        self._reasoning = ""

    def read(self, event: Json) -> None:
        self.ended |= event is DONE
        if usage := event.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            counts = (usage.get("prompt_tokens"), usage.get("completion_tokens"), cached)
            self.usage = Usage(*(int(count or 0) for count in counts))
        for choice in (event.get("choices") or [])[:1]:
            whole = "delta" not in choice and "message" in choice
            delta, reason = choice.get("message" if whole else "delta") or {}, choice.get("finish_reason")
            content = delta.get("content") or delta.get("refusal") or ""
            self.text += content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
            self._reasoning += delta.get("reasoning_content") or ""
            for piece in delta.get("tool_calls") or []:
                self._add(piece, whole)
            if reason == "error":
                raise ApiFailure.reported(choice.get("error") or "the answer ended in an error")
            self.ended |= whole or bool(reason)
            self.cut_off |= reason in ("length", "max_tokens", "model_length")
            self.refused |= reason == "content_filter"

    def calls(self) -> list[ToolCall]:
        return [ToolCall(call.id, call.name, call.arguments) for call in self._growing]

    def state(self) -> Json:
        # DeepSeek wants its reasoning back beside its calls, and Gemini its signatures.
        state: Json = {}
        if self._growing and self._reasoning:
            state["message"] = {"reasoning_content": self._reasoning}
        if any(call.extra for call in self._growing):
            state["calls"] = [{"extra_content": call.extra} if call.extra else {} for call in self._growing]
        return state

    def _add(self, piece: Json, whole: bool) -> None:
        index, call_id, called = piece.get("index"), str(piece.get("id") or ""), piece.get("function") or {}
        name, arguments = str(called.get("name") or ""), json_text(called.get("arguments"))
        call = next((call for call in reversed(self._growing) if index in (None, call.index)), None)
        if whole or call is None or (name and call.name and _is_another(call, call_id, name, arguments)):
            self._growing.append(call := _Call(index, call_id))
        call.id, call.name = call.id or call_id, call.name or name
        call.arguments += arguments
        call.extra = piece.get("extra_content") or call.extra


def _is_another(call: _Call, call_id: str, name: str, arguments: str) -> bool:
    """Some servers give every call the same index or none, and some repeat the name in every piece."""
    if call_id and call.id:
        return call_id != call.id
    return name != call.name or (call.arguments.rstrip().endswith("}") and arguments[:1] in ("", "{"))
