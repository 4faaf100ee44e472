"""The three headings of a plan file, in each shipped language."""

import re
from enum import Enum
from functools import cache
from typing import NamedTuple

from bot.plans.format.characters import folded


class Section(Enum):
    CONTEXT = 0
    STEPS = 1
    CHECKS = 2


class Headings(NamedTuple):
    context: str
    steps: str
    checks: str


HEADINGS = {
    "cs": Headings("Kontext", "Postup", "Ověření"),
    "de": Headings("Kontext", "Schritte", "Überprüfung"),
    "en": Headings("Context", "Steps", "Verification"),
    "es": Headings("Contexto", "Pasos", "Verificación"),
    "fr": Headings("Contexte", "Étapes", "Vérification"),
    "pl": Headings("Kontekst", "Kroki", "Weryfikacja"),
    "pt": Headings("Contexto", "Passos", "Verificação"),
    "ru": Headings("Контекст", "Шаги", "Проверка"),
    "sk": Headings("Kontext", "Postup", "Overenie"),
    "uk": Headings("Контекст", "Кроки", "Перевірка"),
}

# What people write from memory.
_SYNONYMS = {
    Section.CONTEXT: "background why hintergrund",
    Section.STEPS: "procedure kroky vorgehen vorgehensweise ablauf procedimiento procedimento etapas",
    Section.CHECKS: "checks check verify validation kontrola kontroly prüfung pruefung ueberpruefung verifizierung "
    "verifikation comprobación comprobaciones vérifications sprawdzenie проверки перевірки",
}


def section_named(heading: str) -> Section | None:
    return _sections().get(" ".join(re.findall(r"[^\W\d_]+", folded(heading))))


@cache
def _sections() -> dict[str, Section]:
    return {
        folded(name): section
        for section, synonyms in _SYNONYMS.items()
        for name in (*synonyms.split(), *(headings[section.value] for headings in HEADINGS.values()))
    }
