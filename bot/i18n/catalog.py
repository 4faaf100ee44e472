"""The catalogs: `catalogs/<language>/<area>.toml`, where the key `area.name` is the entry `name`."""

import tomllib
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent / "catalogs"
FALLBACK = "en"

Entry = str | dict[str, str]  # a text, or one for each CLDR plural category

_learned: dict[str, dict[str, Entry]] = {}
_complete: set[str] = set()


@cache
def shipped() -> tuple[str, ...]:
    return tuple(sorted(folder.name for folder in FOLDER.iterdir() if folder.is_dir()))


@cache
def area_entries(language: str, area: str) -> dict[str, Entry]:
    file = FOLDER / language / f"{area}.toml"
    return tomllib.loads(file.read_text("utf-8")) if language in shipped() and file.exists() else {}


@cache
def all_entries(language: str) -> dict[str, Entry]:
    areas = sorted(file.stem for file in (FOLDER / language).glob("*.toml"))
    return {f"{area}.{name}": entry for area in areas for name, entry in area_entries(language, area).items()}


def learn(language: str, entries: dict[str, Entry], *, complete: bool) -> None:
    """Use a model's translations for a language that has no catalog."""
    _learned[language] = entries
    if complete:
        _complete.add(language)


def knows(language: str) -> bool:
    return language in shipped() or language in _complete


def lookup(language: str, key: str) -> tuple[str, Entry]:
    """The entry, and the language that it is really in."""
    area, _, name = key.partition(".")
    entry = area_entries(language, area).get(name) or _learned.get(language, {}).get(key)
    return (language, entry) if entry else (FALLBACK, area_entries(FALLBACK, area)[name])
