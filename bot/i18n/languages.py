"""Languages by name."""

import re
from functools import cache

from bot.i18n.catalog import shipped


@cache
def english_name(language: str) -> str:
    return "English" if language == "en" else _names("en").get(language, language)


def own_name(language: str) -> str:
    return _names(language).get(language, language)


def from_locale(locale: str) -> str:
    """`cs` from `cs_CZ.UTF-8` or `cs-CZ`; "" from `C` and the like."""
    found = re.match(r"([a-z]{2,3})(?:$|[-_.@])", locale.strip().lower())
    return found[1] if found else ""


def named(name: str) -> str:
    """The language that a person means by a code, or by its name in any language that we ship. "" if none."""
    if (code := from_locale(name)) in _names("en"):
        return code
    wanted = name.strip().casefold()
    return next((code for each in shipped() for code, known in _names(each).items() if known.casefold() == wanted), "")


def _names(language: str) -> dict[str, str]:
    from babel import Locale, localedata

    return dict(Locale.parse(language).languages) if localedata.exists(language) else {}
