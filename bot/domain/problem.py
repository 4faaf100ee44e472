"""Things to tell a person, kept as catalog keys until their language is known."""

from typing import Any


class Phrase:
    """A catalog key with its values. A value may be another phrase."""

    def __init__(self, key: str, /, **values: Any) -> None:
        self.key, self.values = key, values

    def __repr__(self) -> str:
        return f"Phrase({self.key!r}, {self.values!r})"


class Problem(Exception):
    """An expected failure. Its text names the cause and the next thing to try."""

    def __init__(self, key: str, /, **values: Any) -> None:
        super().__init__(key, values)
        self.phrase = Phrase(key, **values)
