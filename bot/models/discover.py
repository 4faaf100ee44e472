"""Finding a model when none is configured."""

import json
import os
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from bot.config.models import ModelConfig
from bot.domain.problem import Problem
from bot.models.model import ApiFailure
from bot.models.transport import Transport

PROBE_SECONDS = 2
MAX_CANDIDATES = 20


async def discover() -> ModelConfig | None:
    """An API key in the environment, else the newest model that can call tools in a running Ollama."""
    for provider in ("anthropic", "openai"):
        if key := os.environ.get(f"{provider.upper()}_API_KEY", "").strip():
            variable = f"{provider.upper()}_BASE_URL"
            try:
                return ModelConfig(provider=provider, api_key=key, base_url=os.environ.get(variable) or None)
            except ValidationError:
                raise Problem("models.bad_variable", name=variable) from None
    transport = Transport()
    try:
        return await _ollama(transport, _ollama_url())
    except (ApiFailure, AttributeError, LookupError, TypeError, ValueError):  # nothing there, or not Ollama
        return None
    finally:
        await transport.close()


def _ollama_url() -> str:
    """OLLAMA_HOST may lack its scheme, host or port, and may be the address that the server binds."""
    value = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'")
    parts = urlsplit(value if "://" in value else f"//{value}")
    host = parts.hostname if parts.hostname and parts.hostname not in ("0.0.0.0", "::") else "127.0.0.1"
    port = parts.port or {"http": 80, "https": 443}.get(parts.scheme, 11434)
    return f"{parts.scheme or 'http'}://{f'[{host}]' if ':' in host else host}:{port}{parts.path.rstrip('/')}"


async def _ollama(transport: Transport, url: str) -> ModelConfig | None:
    listed: Any = await transport.fetch(f"{url}/api/tags", {}, None, PROBE_SECONDS)
    # Ollama also lists its cloud models; nobody has agreed to send their servers' files there.
    names = [model["name"] for model in listed["models"] if not model.get("remote_host")]
    for name in names[:MAX_CANDIDATES]:
        try:
            shown = await transport.fetch(f"{url}/api/show", {}, json.dumps({"model": name}), PROBE_SECONDS)
        except ApiFailure:
            continue
        if "tools" in (shown.get("capabilities") or ()):
            return ModelConfig(provider="ollama", base_url=url, name=name)
    return None
