"""The settings of one model."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from bot.config.fields import (
    FilePath,
    Positive,
    Section,
    Token,
    Url,
    Word,
)

Provider = Literal[
    "openai-compatible", "openai", "anthropic", "gemini", "deepseek", "mistral", "openrouter", "ollama", "local"
]


class Price(Section):
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float | None = None


class ModelConfig(Section):
    provider: Annotated[Provider, Word]
    base_url: Url | None = None
    name: str = ""
    api_key: Token = ""
    headers: dict[str, str] = Field(default={}, repr=False)
    tool_protocol: Annotated[Literal["native", "text"], Word] = "native"
    context_tokens: Positive | None = None
    max_output_tokens: Positive | None = None
    thinking: Annotated[Literal["off", "low", "medium", "high"], Word] | None = None
    timeout_seconds: Positive = 300
    price: Price | None = None
    path: FilePath | None = None  # the embedded model's GGUF file or folder

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
                raise ValueError(f"{name!r} is not the name of a header")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the value of {name} must be one line of ASCII")
        return {name.title(): value.strip() for name, value in headers.items()}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.provider == "openai-compatible" and not self.base_url:
            raise ValueError("the provider openai-compatible needs base_url")
        return self
