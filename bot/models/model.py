"""What the agent needs from a model, and how one fails: whether to try again, and what to tell a person."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol
from urllib.parse import urlsplit

from bot.domain.problem import Problem
from bot.domain.transcript import Completion, Prompt

OnText = Callable[[str], None]
UNREACHABLE, SILENT, OVERSIZED = 0, -1, -2  # statuses for failures that HTTP has no number for
GARBLED = 502

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt is too long|maximum context length|request_too_large"
    r"|exceeds? (the )?(model's |available |maximum )?(context|number of tokens)|context (length|window|size) exceeded",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"insufficient_quota|billing_|credit balance|spend(ing)?[ _](limit|cap)|usage limits", re.IGNORECASE
)
# Gemini answers a wrong key with a 400, and gives a 429's wait in the body.
_WRONG_KEY = re.compile(r"API key not valid|pass a valid API key|API key expired")
_RETRY_DELAY = re.compile(r"'retryDelay': '(\d+(?:\.\d+)?)s'")
_STREAM_STATUSES = {"authentication": 401, "permission": 403, "not_found": 404, "rate_limit": 429, "invalid": 400}


class Model(Protocol):
    name: str
    context_tokens: int
    small: bool  # the embedded trial model, which needs a short prompt, few tools and few rounds

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Completion:
        """`on_text` gets the whole text so far, which starts over when a request is retried."""


class ContextOverflow(Problem):
    """The prompt does not fit; a shorter one may."""


class ModelDown(Problem):
    """Retries did not help against the network, a rate limit or a server error; another model may answer."""


class ApiFailure(Exception):
    def __init__(self, status: int, detail: str, code: str = "", retry_after: float | None = None) -> None:
        super().__init__(status)  # the detail may quote a key, so it stays out of tracebacks
        self.status, self.detail, self.code, self.retry_after = status, detail, code, retry_after

    @classmethod
    def reported(cls, body: Any, status: int | None = None, retry_after: float | None = None) -> "ApiFailure":
        """From an error body in any provider's shape. One that arrives inside a stream has no status of its own."""
        body = body[0] if isinstance(body, list) and body else body
        error = (body.get("error") or body) if isinstance(body, dict) else body
        if not isinstance(error, dict):
            return cls(status or 500, str(error), retry_after=retry_after)
        code = " ".join(str(error[key]) for key in ("type", "code", "param") if error.get(key))
        if status is None and isinstance(error.get("code"), int) and error["code"] >= 400:
            status = error["code"]
        status = status or next((number for word, number in _STREAM_STATUSES.items() if word in code), 500)
        detail = str(error.get("message") or error.get("detail") or code)
        if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
            cause = _cause(metadata["raw"])
            detail, code = f"{detail}: {cause.detail or metadata['raw']}", f"{code} {cause.code}"
        if status == 400 and _WRONG_KEY.search(detail):
            status = 401
        if retry_after is None and (delay := _RETRY_DELAY.search(str(error.get("details")))):
            retry_after = float(delay[1])
        return cls(status, detail, code, retry_after)

    def mentions(self, pattern: str | re.Pattern[str]) -> bool:
        return bool(re.search(pattern, f"{self.code} {self.detail}".lower()))

    @property
    def overflow(self) -> bool:
        return self.status == 413 or self.mentions(_OVERFLOW)

    @property
    def passing(self) -> bool:
        transient = self.status in (UNREACHABLE, 408, 409, 429) or self.status >= 500
        return transient and not self.overflow and not self.mentions(_QUOTA)

    def problem(self, model: str, url: str, key: str) -> Problem:
        detail = self.detail.replace(key, "***") if len(key) > 3 else self.detail
        detail = " ".join(re.sub(r"://[^/\s]*@", "://", detail).split())[:300].rstrip(".") or f"HTTP {self.status}"
        values = {"model": model, "server": urlsplit(url).netloc.rpartition("@")[2], "detail": detail}
        if self.overflow:
            return ContextOverflow("models.overflow", **values)
        if self.status == 402 or self.mentions(_QUOTA):
            return Problem("models.quota", **values)
        if self.status == 401:
            return Problem("models.wrong_key" if key else "models.no_key", **values | {"detail": ""})
        if self.status == 403:
            return Problem("models.forbidden", **values)
        if self.status == 404 or self.mentions("model_not_found"):
            return Problem("models.not_found", **values)
        if self.status == OVERSIZED:
            return Problem("models.oversized", **values)
        if self.status == SILENT:
            return ModelDown("models.silent", **values)
        if self.status == UNREACHABLE:
            return ModelDown("models.unreachable", **values)
        if self.mentions("not support tools|--jinja|enable-auto-tool-choice"):
            return Problem("models.no_tools", **values)
        if self.passing:
            return ModelDown("models.rate_limited" if self.status == 429 else "models.down", **values)
        return Problem("models.rejected", **values)


def _cause(raw: Any) -> ApiFailure:
    """OpenRouter wraps the error of the provider behind it, often as JSON in a string."""
    with suppress(TypeError, ValueError, RecursionError):
        raw = json.loads(raw)
    return ApiFailure.reported(raw)
