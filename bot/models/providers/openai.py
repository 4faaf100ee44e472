"""OpenAI's Responses API, with nothing stored on their side."""

import hashlib
from typing import Any

from bot.domain.transcript import Message, Prompt, Role, ToolCall, Usage
from bot.models.history import arguments_of
from bot.models.model import ApiFailure
from bot.models.providers.api import Answer, ApiModel, Json, json_text


class Responses(ApiModel):
    BASE_URL = "https://api.openai.com/v1"
    PATH = "/responses"
    NAME = "gpt-5.4"
    CONTEXT_TOKENS = 200_000
    OPTIONAL = ("prompt_cache_key", "include")
    REASONS_ON_REQUEST = r"gpt-5\.[1-4]\b"

    def body(self, prompt: Prompt) -> Json:
        items = [item for message in prompt.messages for item in self._items(message)]
        body: Json = {"model": self.name, "input": items, "stream": True, "store": False}
        body["include"] = ["reasoning.encrypted_content"]
        opening = ascii((prompt.system, prompt.messages[0].text))
        body["prompt_cache_key"] = hashlib.sha256(opening.encode()).hexdigest()[:32]
        tools: list[Json] = [
            # Strict, the default, would make every optional argument required.
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
            | {"strict": False}
            for t in prompt.tools
        ]
        if tools := tools + [{"type": "web_search"}] * prompt.hosted_search:
            body["tools"] = tools
        if prompt.system:
            body["instructions"] = prompt.system
        if self.config.max_output_tokens:
            body["max_output_tokens"] = self.config.max_output_tokens
        if prompt.thinking:
            body["reasoning"] = {"effort": "none" if prompt.thinking == "off" else prompt.thinking}
            if self.name.startswith(("gpt-5.4", "gpt-5.5")):  # else they drop earlier turns' reasoning, and the cache
                body["reasoning"]["context"] = "all_turns"
        return body

    def answer(self, body: Json) -> Answer:
        return _Answer()

    def _items(self, message: Message) -> list[Json]:
        if message.role == Role.USER:
            return [{"role": "user", "content": _content(message)}]
        if message.role == Role.TOOL:
            return [{"type": "function_call_output", "call_id": message.call_id, "output": _content(message)}]
        if state := self.state_of(message):
            return list(state["items"])
        said = [{"role": "assistant", "content": message.text}] if message.text.strip() else []
        return said + [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": json_text(arguments_of(c))}
            for c in message.calls
        ]


def _content(message: Message) -> Any:
    if not message.images:
        return message.text
    urls = [f"data:{image.media_type};base64,{image.base64}" for image in message.images]
    said = [{"type": "input_text", "text": message.text}] if message.text else []
    return said + [{"type": "input_image", "image_url": url, "detail": "auto"} for url in urls]


class _Answer(Answer):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.text += event["delta"]
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._finish(event["response"])
            case None if event.get("object") == "response":
                self._finish(event)

    def state(self) -> Json:
        reasoning = [item for item in self._items if item["type"] == "reasoning"]
        needed = reasoning or any(item.get("phase") for item in self._items)
        whole = not self.cut_off and all(item.get("encrypted_content") for item in reasoning)
        ours = [item["call_id"] for item in self._items if item["type"] == "function_call"]
        return {"items": self._items} if needed and whole and len(set(ours)) == len(ours) else {}

    def _finish(self, response: Json) -> None:
        if response.get("status") == "failed":
            raise ApiFailure.reported(response.get("error") or "the answer ended in an error")
        self._items = self._items or response.get("output") or []
        messages = [item["content"] for item in self._items if item["type"] == "message"]
        texts = ["".join(part.get("text") or part.get("refusal") or "" for part in parts) for parts in messages]
        self.text = "\n\n".join(filter(None, texts)) or self.text
        called = [item for item in self._items if item["type"] == "function_call"]
        self._calls = [ToolCall(str(c["call_id"]), str(c["name"]), json_text(c["arguments"])) for c in called]
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        cached, self.cache_writes = details.get("cached_tokens"), int(details.get("cache_write_tokens") or 0)
        self.usage = Usage(*(int(n or 0) for n in (usage.get("input_tokens"), usage.get("output_tokens"), cached)))
        self.ended, self.cut_off = True, response.get("status") == "incomplete"
        self.refused = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
