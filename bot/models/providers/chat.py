"""OpenAI's Chat Completions, as the many servers that imitate it speak it."""

from dataclasses import dataclass
from typing import Any, ClassVar
from urllib.parse import urlsplit

from bot.domain.transcript import Message, Prompt, Role, ToolCall, ToolSpec, Usage
from bot.models.history import alternating, arguments_of, short_id
from bot.models.model import ApiFailure
from bot.models.providers.api import Answer, ApiModel, Json, json_text
from bot.models.transport import DONE


class ChatCompletions(ApiModel):
    PATH = "/chat/completions"
    NAME = "default"  # a server with one model ignores the name
    CONTEXT_TOKENS = 128_000
    OPTIONAL: ClassVar[tuple[str, ...]] = ("stream_options", "max_tokens", "max_completion_tokens")
    # Rules that a gateway passes on from the service behind it, so its first refusal teaches them.
    _wants_all_reasoning = False
    _tools_bar_reasoning = False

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
        if level := "off" if prompt.tools and self._tools_bar_reasoning else prompt.thinking:
            body |= self._effort(level)
        return body

    def answer(self, body: Json) -> Answer:
        return _Answer()

    def _effort(self, level: str) -> Json:
        return {"reasoning_effort": "none" if level == "off" else level}

    def _simpler(self, prompt: Prompt, body: Json, failure: ApiFailure) -> Prompt | None:
        if not self._wants_all_reasoning and failure.mentions("reasoning_content.*passed back"):
            self._wants_all_reasoning = True
            return prompt
        if prompt.tools and body.get("reasoning_effort") != "none" and failure.mentions("tools with reasoning_effort"):
            known, self._tools_bar_reasoning = self._tools_bar_reasoning, True
            return None if known else prompt
        return super()._simpler(prompt, body, failure)

    def _id(self, call_id: str) -> str:
        """Mistral's models check the form of an id, whoever serves them."""
        return short_id(call_id) if "stral" in self.name.lower() else call_id

    def _call(self, call: ToolCall) -> Json:
        called = {"name": call.name, "arguments": json_text(arguments_of(call))}
        return {"id": self._id(call.id), "type": "function", "function": called}

    def _message(self, message: Message) -> Json:
        wire: Json = {"role": message.role.value, "content": message.text}
        if message.role == Role.TOOL:
            wire["tool_call_id"] = self._id(message.call_id)
        if message.images:
            urls = [f"data:{image.media_type};base64,{image.base64}" for image in message.images]
            wire["content"] = [{"type": "text", "text": message.text}] if message.text else []
            wire["content"] += [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        state = self.state_of(message)
        if message.role == Role.ASSISTANT:
            wire |= {"content": message.text or None, **state.get("message", {})}
            if self._wants_all_reasoning:
                wire.setdefault("reasoning_content", "")
        if thought := state.get("thought"):
            wire["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": thought}]}]
            wire["content"] += [{"type": "text", "text": message.text}] if message.text else []
        if message.calls:
            extras = state.get("calls") or [{}] * len(message.calls)
            wire["tool_calls"] = [self._call(call) | extra for call, extra in zip(message.calls, extras, strict=True)]
        return wire


def function(tool: ToolSpec) -> Json:
    declared = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": declared}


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
        self._reasoning = ""  # DeepSeek's and most open servers'
        self._thought = ""  # Mistral's
        self._details: list[Json] = []  # OpenRouter's

    def read(self, event: Json) -> None:
        self.ended |= event is DONE
        if usage := event.get("usage"):
            self._count(usage)
        for choice in (event.get("choices") or [])[:1]:
            whole = "delta" not in choice and "message" in choice
            delta, reason = choice.get("message" if whole else "delta") or {}, choice.get("finish_reason")
            self._say(delta.get("content") or delta.get("refusal") or "")
            self._reasoning += delta.get("reasoning_content") or ""
            for piece in delta.get("reasoning_details") or []:
                self._add_detail(piece)
            for piece in delta.get("tool_calls") or []:
                self._add(piece, whole)
            if reason in ("error", "insufficient_system_resource"):
                raise ApiFailure.reported(choice.get("error") or "the answer ended in an error")
            self.ended |= whole or bool(reason)
            self.cut_off |= reason in ("length", "max_tokens", "model_length")
            self.refused |= reason == "content_filter"

    def calls(self) -> list[ToolCall]:
        return [ToolCall(call.id, call.name, call.arguments) for call in self._growing]

    def state(self) -> Json:
        state: Json = {}
        if self._details:
            state["message"] = {"reasoning_details": self._details}
        elif self._reasoning:
            state["message"] = {"reasoning_content": self._reasoning}
        if self._thought:
            state["thought"] = self._thought
        if any(call.extra for call in self._growing):  # Gemini's signatures
            state["calls"] = [{"extra_content": call.extra} if call.extra else {} for call in self._growing]
        return state

    def _count(self, usage: Json) -> None:
        read, written, total = (int(usage.get(f"{kind}_tokens") or 0) for kind in ("prompt", "completion", "total"))
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        cost = usage["cost"] if isinstance(usage.get("cost"), float) else 0.0
        self.usage = Usage(
            read, max(written, total - read), int(cached or 0), cost
        )  # Gemini's total alone has thoughts

    def _say(self, content: str | list[Json]) -> None:
        for part in [{"text": content}] if isinstance(content, str) else content:
            self.text += part.get("text", "")
            if part.get("type") == "thinking" and isinstance(part["thinking"], list):
                self._thought += "".join(piece.get("text", "") for piece in part["thinking"])

    def _add_detail(self, piece: Json) -> None:
        """Text comes in pieces and its signature last, and must go back as one block. Encrypted blocks come whole."""
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece["type"])
        last = self._details[-1] if self._details else {}
        if field and not last.get("signature") and all(last.get(key) == piece.get(key) for key in ("type", "index")):
            text = (last.get(field) or "") + (piece.get(field) or "")
            last |= {key: value for key, value in piece.items() if value} | {field: text}
        else:
            self._details.append(piece)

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
