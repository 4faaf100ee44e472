"""Anthropic's Messages API."""

import hashlib
import json
import re

from bot.domain.transcript import Message, Prompt, Role, ToolCall, Usage
from bot.models.history import arguments_of
from bot.models.model import ApiFailure, OnText
from bot.models.providers.api import Answer, ApiModel, Json, json_text
from bot.models.repair import repair_arguments

OUTPUT_TOKENS = 32_000
BUDGETS = {"low": 2048, "medium": 8192, "high": 16384}
MAX_PAUSES = 5
SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 5}
_BUDGETED = re.compile(r"claude-3|-4(-[015])?(-\d{8})?$")  # models from before adaptive thinking
# These refuse to have thinking disabled, and put what they say between tool calls into thinking blocks.
_ALWAYS_THINKING = re.compile(r"claude-(fable|mythos)-\d|claude-(opus|sonnet)-(5-[5-9]|[6-9])\b")
NOTES_BETA = "thinking-display-updates-2026-08-18"


class Messages(ApiModel):
    BASE_URL = "https://api.anthropic.com"
    PATH = "/messages"
    NAME = "claude-sonnet-5-5"
    CONTEXT_TOKENS = 200_000
    OPTIONAL = ("cache_control",)

    def url(self, base: str) -> str:
        return base.removesuffix("/v1") + "/v1" + self.PATH

    def headers(self, body: Json) -> dict[str, str]:
        headers = {"Anthropic-Version": "2023-06-01"} | super().headers(body)
        if _asks_for_notes(body):
            headers["Anthropic-Beta"] = ",".join(filter(None, (headers.get("Anthropic-Beta"), NOTES_BETA)))
        return headers

    def body(self, prompt: Prompt) -> Json:
        limit = self.config.max_output_tokens or OUTPUT_TOKENS
        body: Json = {"model": self.name, "max_tokens": limit, "stream": True, **self._thinking(prompt, limit)}
        # One cache mark moves with the conversation; the one on the system prompt serves all conversations.
        body["cache_control"] = {"type": "ephemeral"}
        if prompt.system.strip():
            body["system"] = [{"type": "text", "text": prompt.system, "cache_control": {"type": "ephemeral"}}]
        tools: list[Json] = [
            {"name": t.name, "description": t.description, "input_schema": t.parameters} for t in prompt.tools
        ]
        if prompt.hosted_search:  # names must be unique, so theirs takes the place of ours
            tools = [*(tool for tool in tools if tool["name"] != SEARCH["name"]), SEARCH]
        if tools:
            body["tools"] = tools
        return body | {"messages": self._messages(prompt, _Prefix(body))}

    def answer(self, body: Json) -> "_Answer":
        return _Answer(body)

    async def exchange(self, body: Json, on_text: OnText | None) -> Answer:
        """A long hosted search pauses the turn, and goes on when it is sent back."""
        answer = await super().exchange(body, on_text)
        assert isinstance(answer, _Answer)
        for _ in range(MAX_PAUSES):
            if not answer.paused:
                break
            resumed = body | {"messages": [*body["messages"], {"role": "assistant", "content": answer.blocks()}]}
            rest = await super().exchange(resumed, None)
            assert isinstance(rest, _Answer)
            answer.extend(rest)
        answer.cut_off |= answer.paused
        return answer

    def _simpler(self, prompt: Prompt, body: Json, failure: ApiFailure) -> Prompt | None:
        if _asks_for_notes(body) and failure.status in (400, 422) and failure.mentions("display|beta"):
            self._refused_fields.add("display")
            return prompt
        return super()._simpler(prompt, body, failure)

    def _thinking(self, prompt: Prompt, limit: int) -> Json:
        level = prompt.thinking
        if level == "off" and "claude-sonnet-5-5" in self.name:
            return {"thinking": {"type": "between_tools"}}
        if _ALWAYS_THINKING.search(self.name):
            notes = {"display": "updates"} if prompt.tools and "display" not in self._refused_fields else {}
            effort = {"output_config": {"effort": "low" if level == "off" else level}} if level else {}
            return {"thinking": {"type": "adaptive", **notes}, **effort} if notes or effort else {}
        if level not in BUDGETS:
            return {"thinking": {"type": "disabled"}} if level else {}
        if not _BUDGETED.search(self.name):
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}
        budget = min(BUDGETS[level], limit * 3 // 4)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= 1024 else {}

    def _messages(self, prompt: Prompt, prefix: "_Prefix") -> list[Json]:
        wire: list[Json] = []
        for message in prompt.messages:
            role = "assistant" if message.role == Role.ASSISTANT else "user"
            state = self.state_of(message)
            blocks = state["blocks"] if state and state["prefix"] == prefix.of(wire) else _blocks(message)
            if wire and wire[-1]["role"] == role:
                wire[-1]["content"] += blocks
                prefix.forget(len(wire) - 1)
            else:
                wire.append({"role": role, "content": list(blocks)})
        return wire


def _asks_for_notes(body: Json) -> bool:
    return "display" in body.get("thinking", {})


class _Prefix:
    """A fingerprint of all that precedes a thinking block. The API refuses the block behind anything else."""

    def __init__(self, body: Json) -> None:
        self._body = body
        self._chain: list[str] = []  # before the first message, and after each one

    def of(self, messages: list[Json]) -> str:
        if not self._chain:
            self._chain.append(_digest([self._body.get("system"), self._body.get("tools")]))
        for message in messages[len(self._chain) - 1 :]:
            self._chain.append(_digest([self._chain[-1], message]))
        return self._chain[-1]

    def forget(self, index: int) -> None:
        del self._chain[index + 1 :]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _blocks(message: Message) -> list[Json]:
    blocks: list[Json] = [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}
        for image in message.images
    ]
    if message.text.strip():
        blocks.append({"type": "text", "text": message.text})
    if message.role == Role.TOOL:
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": blocks, "is_error": message.failed}]
    return blocks + [{"type": "tool_use", "id": c.id, "name": c.name, "input": arguments_of(c)} for c in message.calls]


class _Answer(Answer):
    def __init__(self, body: Json) -> None:
        super().__init__()
        self._body = body
        self._blocks: dict[int, Json] = {}
        self._inputs: dict[int, str] = {}
        self._counts: dict[str, int] = {}
        self.paused = False
        # Asked in these ways, the API leaves reasoning empty, so a thinking block's words are meant for the reader.
        notes = _asks_for_notes(body) or body.get("thinking") == {"type": "between_tools"}
        self._spoken = ("text", "thinking") if notes else ("text",)
        self._last_spoken = -1

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage") or {})
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_delta":
                self._grow(event["index"], event["delta"])
            case "message_delta":
                self._stop(event["delta"].get("stop_reason"), event.get("usage") or {})
            case "message":
                for index, block in enumerate(event["content"]):
                    self._start(index, block)
                self._stop(event.get("stop_reason"), event.get("usage") or {})

    def calls(self) -> list[ToolCall]:
        return [
            ToolCall(block["id"], block["name"], self._inputs.get(index) or json_text(block["input"] or None))
            for index, block in self._blocks.items()
            if block["type"] == "tool_use"
        ]

    def blocks(self) -> list[Json]:
        return [
            block | {"input": repair_arguments(self._inputs[index]) or {}} if index in self._inputs else block
            for index, block in self._blocks.items()
            if block["type"] != "text" or block["text"].strip()
        ]

    def state(self) -> Json:
        if self.cut_off or all(block["type"] in ("text", "tool_use") for block in self._blocks.values()):
            return {}
        return {"blocks": self.blocks(), "prefix": _Prefix(self._body).of(self._body["messages"])}

    def extend(self, rest: "_Answer") -> None:
        offset = max(self._blocks, default=-1) + 1
        self._blocks |= {offset + index: block for index, block in rest._blocks.items()}
        self._inputs |= {offset + index: text for index, text in rest._inputs.items()}
        self._count({name: self._counts.get(name, 0) + count for name, count in rest._counts.items()})
        self.text += rest.text
        self.paused, self.cut_off, self.refused = rest.paused, rest.cut_off, rest.refused

    def _start(self, index: int, block: Json) -> None:
        if block["type"] == "tool_use":
            block |= {"id": str(block["id"]), "name": str(block["name"]), "input": block.get("input")}
        self._blocks[index] = block
        if block["type"] in self._spoken:
            self._say(index, block[block["type"]])

    def _say(self, index: int, words: str) -> None:
        if not words:
            return
        # A citation cuts one sentence into several text blocks.
        goes_on = all(self._blocks.get(each, {}).get("type") == "text" for each in range(self._last_spoken, index + 1))
        self.text += ("\n\n" if self.text and index != self._last_spoken and not goes_on else "") + words
        self._last_spoken = index

    def _grow(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        match delta["type"].removesuffix("_delta"):
            case "text" | "thinking" | "signature" as field:
                block[field] = (block.get(field) or "") + delta[field]
                self._say(index, delta[field] if field in self._spoken else "")
            case "input_json":
                self._inputs[index] = self._inputs.get(index, "") + delta["partial_json"]
            case "citations":
                block["citations"] = [*(block.get("citations") or []), delta["citation"]]

    def _stop(self, reason: str | None, usage: Json) -> None:
        self._count(usage)
        self.ended, self.paused, self.refused = bool(reason), reason == "pause_turn", reason == "refusal"
        self.cut_off = reason in ("max_tokens", "model_context_window_exceeded")

    def _count(self, usage: Json) -> None:
        self._counts |= {name: count for name, count in usage.items() if isinstance(count, int)}
        kinds = ("input", "cache_read_input", "cache_creation_input", "output")
        fresh, cached, self.cache_writes, output = (self._counts.get(f"{kind}_tokens", 0) for kind in kinds)
        self.usage = Usage(fresh + cached + self.cache_writes, output, cached)
