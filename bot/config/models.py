"""The settings of one model."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from bot.config.fields import (
    FilePath,
    Positive,
    Section,
    Token,
    Url,
    Word,
)


class Price(Section):
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float | None = None


class ModelConfig(Section):
    provider: Annotated[Literal["openai-compatible", "openai", "anthropic", "ollama", "local"], Word]
    base_url: Url | None = None
    name: str = ""
    api_key: Token = ""
    tool_protocol: Annotated[Literal["native", "text"], Word] = "native"
    context_tokens: Positive | None = None
    max_output_tokens: Positive | None = None
    thinking: Annotated[Literal["off", "low", "medium", "high"], Word] | None = None
    timeout_seconds: Positive = 300
    price: Price | None = None
    path: FilePath | None = None  # the embedded model's GGUF file or folder

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.provider == "openai-compatible" and not self.base_url:
            raise ValueError("the provider openai-compatible needs base_url")
        return self
