"""What a model reads and writes, the same for every provider."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Role(StrEnum):
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema, without references


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them: JSON, if all went well


@dataclass(frozen=True)
class Image:
    media_type: str
    base64: str


@dataclass(frozen=True)
class Message:
    role: Role
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # the call that a tool message answers
    failed: bool = False  # whether that call was refused or went wrong
    images: tuple[Image, ...] = ()
    reasoning: dict[str, Any] = field(default_factory=dict)  # a provider's own state, replayed only to that provider
    situation: dict[str, str] = field(default_factory=dict)  # what had changed by then: the plan, to-dos, hosts


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float = 0.0  # US dollars; 0 where the price is unknown

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class Prompt:
    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    thinking: str = ""  # off, low, medium or high; empty for the configured level
    hosted_search: bool = False


@dataclass(frozen=True)
class Completion:
    message: Message
    usage: Usage = Usage()
    cut_off: bool = False  # the output limit ended it, so its calls must not run
