"""What the channel needs from a Telegram library: one call, with plain values in and out."""

from dataclasses import dataclass
from typing import Any, Protocol

Json = dict[str, Any]

NO_ANSWER = 0
WRONG_TOKEN = (401, 404)


class ApiError(Exception):
    """A failed call. The status is NO_ANSWER for network trouble, server errors and answers that make no sense."""

    def __init__(self, status: int, reason: str, *, retry_after: float = 0, moved_to: str = "") -> None:
        super().__init__(reason)
        self.status, self.retry_after, self.moved_to = status, retry_after, moved_to

    def says(self, *phrases: str) -> bool:
        return any(phrase in str(self).lower() for phrase in phrases)


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes


class Driver(Protocol):
    async def call(self, method: str, params: Json) -> Any:
        """The raw `result`, so that one odd update can't spoil a batch. Raises ApiError for Telegram's refusals."""
