"""The words of each language, by the part that they play in an answer. They are listed in `words/`."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from bot.domain.package_data import data_table
from bot.plans.format.characters import folded

ROLES = data_table("plans/replies/roles.toml")
LONGEST_PHRASE = 5

_FOLDER = Path(__file__).parent / "words"
_ELISION = re.compile(r"^(qu|[cjlmnt])'(?=\w)")
_CYRILLIC = re.compile("[а-я]")


@dataclass(frozen=True)
class Vocabulary:
    phrases: dict[tuple[str, ...], str]
    free_order: bool  # an object may come before an order's verb, and a negation after its verb

    def corrected(self, word: str) -> str | None:
        """The word of a go-ahead that this one is a slip of."""
        return next((self._slips[key] for key in _shortened(word) if key in self._slips), None) if word[2:] else None

    @cached_property
    def _slips(self) -> dict[str, str]:
        wanted = [words[0] for words, role in self.phrases.items() if len(words) == 1 and role in set("YAEPNGRJ")]
        return {key: word for word in wanted if word[2:] for key in _shortened(word)}


def spelling(word: str) -> list[str]:
    """A typed word as the vocabulary spells it. A French elision makes two."""
    plain = folded(word.replace("’", "'"))
    if _CYRILLIC.search(plain):
        plain = plain.replace("i", "і")  # typed on a keyboard without the Ukrainian letter
    return _ELISION.sub(r"\1 ", plain).replace("'", "").split()


@cache
def vocabularies() -> tuple[Vocabulary, ...]:
    files = {file.stem: tomllib.loads(file.read_text("utf-8")) for file in sorted(_FOLDER.glob("*.toml"))}
    shared = _phrases(files.pop("any")["words"])
    return tuple(Vocabulary(shared | _phrases(file["words"]), file["free_order"]) for file in files.values())


@cache
def known_words() -> frozenset[str]:
    return frozenset(word for vocabulary in vocabularies() for phrase in vocabulary.phrases for word in phrase)


def _phrases(lists: dict[str, str]) -> dict[tuple[str, ...], str]:
    return {
        tuple(part for word in phrase.split() for part in spelling(word)): ROLES[role]
        for role, phrases in lists.items()
        for phrase in phrases.split(",")
    }


def _shortened(word: str) -> list[str]:
    return [word, *(word[:index] + word[index + 1 :] for index in range(len(word)))]
