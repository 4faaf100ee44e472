"""What the agent needs from a model, and the two failures that it can do something about."""

from collections.abc import Callable
from typing import Protocol

from bot.domain.problem import Problem
from bot.domain.transcript import Completion, Prompt

OnText = Callable[[str], None]


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def context_tokens(self) -> int: ...

    @property
    def small(self) -> bool:
        """The embedded trial model, which needs a short prompt, few tools and few rounds."""

    async def complete(self, prompt: Prompt, on_text: OnText | None = None) -> Completion:
        """`on_text` gets the whole text so far, which starts over when a request is retried."""


class ContextOverflow(Problem):
    """The prompt does not fit; a shorter one may."""


class ModelDown(Problem):
    """Retries did not help against the network, a rate limit or a server error; another model may answer."""
