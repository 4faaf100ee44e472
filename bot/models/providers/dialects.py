"""Services that speak Chat Completions with rules of their own."""

from bot.domain.transcript import Message, Prompt
from bot.models.providers.api import Json
from bot.models.providers.chat import ChatCompletions

# What Google says to send for a call that Gemini did not make.
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class DeepSeek(ChatCompletions):
    BASE_URL = "https://api.deepseek.com"
    NAME = "deepseek-flash"
    _wants_all_reasoning = True

    def url(self, base: str) -> str:
        return base + self.PATH

    def _effort(self, level: str) -> Json:
        if level == "off":
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled"}, "reasoning_effort": level}


class Mistral(ChatCompletions):
    BASE_URL = "https://api.mistral.ai/v1"
    NAME = "mistral-medium-latest"
    REASONS_ON_REQUEST = r"(mistral|magistral)-(medium|small)-latest"

    def body(self, prompt: Prompt) -> Json:
        body = super().body(prompt)
        del body["stream_options"]  # it refuses unknown fields, and reports usage unasked
        return body

    def _effort(self, level: str) -> Json:
        return {"reasoning_effort": "none" if level == "off" else "high"}


class OpenRouter(ChatCompletions):
    BASE_URL = "https://openrouter.ai/api/v1"
    NAME = "anthropic/claude-sonnet-5.5"
    OPTIONAL = (*ChatCompletions.OPTIONAL, "cache_control")
    REASONS_ON_REQUEST = r"openai/gpt-5\.[1-4]\b"

    def body(self, prompt: Prompt) -> Json:
        body = super().body(prompt)
        if "anthropic/" in self.name:  # Claude caches only when asked
            body["cache_control"] = {"type": "ephemeral"}
        return body

    def _effort(self, level: str) -> Json:
        return {"reasoning": {"effort": "none" if level == "off" else level}}


class Gemini(ChatCompletions):
    BASE_URL = "https://generativelanguage.googleapis.com/v1beta/openai"
    NAME = "gemini-3.8-flash"

    def _effort(self, level: str) -> Json:
        always_thinks = "2.5-flash" not in self.name
        return super()._effort("low" if level == "off" and always_thinks else level)

    def _message(self, message: Message) -> Json:
        wire = super()._message(message)
        if message.calls:
            wire["tool_calls"][0].setdefault("extra_content", UNSIGNED)
        return wire
