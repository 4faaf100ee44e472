"""The configured models, and which one answers for a role or a person's choice."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from bot.config.models import ModelConfig
from bot.config.schema import Config
from bot.domain.problem import Problem
from bot.domain.transcript import Completion, Prompt
from bot.models.model import Model, ModelDown, OnText

if TYPE_CHECKING:
    from bot.models.transport import Transport

DEFAULT = "default"
PROVIDERS = {
    "openai-compatible": ("providers.chat", "ChatCompletions"),
    "openai": ("providers.openai", "Responses"),
    "anthropic": ("providers.anthropic", "Messages"),
    "gemini": ("providers.dialects", "Gemini"),
    "deepseek": ("providers.dialects", "DeepSeek"),
    "mistral": ("providers.dialects", "Mistral"),
    "openrouter": ("providers.dialects", "OpenRouter"),
    "ollama": ("providers.ollama", "Ollama"),
    "local": ("embedded.model", "Embedded"),
}
# An `openai-compatible` entry at one of these hosts gets that service's rules.
HOSTS = {
    "generativelanguage.googleapis.com": "gemini",
    "api.deepseek.com": "deepseek",
    "api.mistral.ai": "mistral",
    "openrouter.ai": "openrouter",
}

log = logging.getLogger(__name__)


class Roster:
    def __init__(self, config: Config) -> None:
        self._entries = ({DEFAULT: config.model} if config.model else {}) | config.models
        self._roles = {str(role): name for role, name in config.roles.items()}
        self._models: dict[str, Model] = {}
        self._transport: Transport | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._entries)

    def get(self, role: str = "", chosen: str = "") -> Model:
        """`chosen` is a name from `names`, or `name/model-id` for another model at that entry's provider."""
        if not self._entries:
            raise Problem("models.none")
        model = self._model(self._entry(chosen.strip() or self._roles.get(role) or self.names[0]))
        spare = self._model(self._entry(self._roles["fallback"])) if "fallback" in self._roles else model
        return model if spare is model else _WithFallback(model, spare)

    async def close(self) -> None:
        for model in self._models.values():
            if hasattr(model, "close"):  # the embedded one has a process
                await model.close()
        if self._transport:
            await self._transport.close()

    def _entry(self, choice: str) -> ModelConfig:
        if choice in self._entries:
            return self._entries[choice]
        name, _, model_id = (part.strip() for part in choice.partition("/"))
        entry = next((entry for known, entry in self._entries.items() if known.casefold() == name.casefold()), None)
        # The embedded model takes no other name: a chat message must not start a download or another process.
        if entry is None or (model_id and entry.provider == "local"):
            raise Problem("models.unknown", name=choice, names=", ".join(self.names))
        if model_id in ("", entry.name):
            return entry
        return entry.model_copy(update={"name": model_id, "price": None})

    def _model(self, entry: ModelConfig) -> Model:
        if (key := entry.model_dump_json()) not in self._models:
            from bot.models.text_protocol import TextProtocol
            from bot.models.transport import Transport

            if entry.provider == "ollama" and not entry.name:
                raise Problem("models.unnamed")
            self._transport = self._transport or Transport()
            module, name = PROVIDERS[_dialect(entry)]
            model = getattr(import_module(f"bot.models.{module}"), name)(entry, self._transport)
            self._models[key] = TextProtocol(model) if entry.tool_protocol == "text" and not model.small else model
        return self._models[key]


def _dialect(entry: ModelConfig) -> str:
    if entry.provider != "openai-compatible":
        return entry.provider
    return HOSTS.get(urlsplit(entry.base_url or "").netloc.lower(), entry.provider)


class _WithFallback:
    def __init__(self, model: Model, spare: Model) -> None:
        self._model, self._spare = model, spare
        self.name, self.context_tokens, self.small = model.name, model.context_tokens, model.small

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Completion:
        try:
            return await self._model.complete(prompt, on_text)
        except ModelDown as down:
            log.warning("%s is down (%s); asking %s", self.name, down.phrase.key, self._spare.name)
        return await self._spare.complete(prompt, on_text)
