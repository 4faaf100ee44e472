"""The headings and labels that give a plan file its outline, in each shipped language."""

import re
from enum import Enum
from typing import NamedTuple

from bot.domain.package_data import data_table
from bot.plans.format.characters import folded


class Section(Enum):
    CONTEXT = 0
    STEPS = 1
    CHECKS = 2


class Headings(NamedTuple):
    context: str
    steps: str
    checks: str


_KNOWN = data_table("plans/format/words.toml")
HEADINGS = {language: Headings(*names) for language, names in _KNOWN["headings"].items()}
WORDS = {kind: set(folded(words).split()) for kind, words in _KNOWN["words"].items()}
SECTIONS = {
    folded(name): section
    for section in Section
    for name in (*WORDS[section.name.lower()], *(headings[section.value] for headings in HEADINGS.values()))
}
_OPTION = re.compile(r"(?:^[\W\d_]*|\()([^\W\d_]+) ?#?(\d|(?<= )[^\W\d_])(?![^\W_])")


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", folded(text))


def section_named(heading: str) -> Section | None:
    return SECTIONS.get(" ".join(words_of(heading)))


def options_in(text: str) -> list[str]:
    """The "2" of "Option 2" and the "b" of "Variante B", where they start a line or a bracket."""
    labels = (label for line in folded(text).split("\n") for label in _OPTION.findall(line))
    return [name for word, name in labels if word in WORDS["option"]]
