"""Rendering catalog entries.

In an entry, `{name}` is a value shown as text, `{name:code}` one shown as inline code, and `{slash}` what starts a
command on the reader's platform. An entry with plural forms is chosen by the value `count`.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from bot.config import platforms
from bot.domain.chat import TERMINAL
from bot.domain.markdown import Markdown, code, escape
from bot.domain.problem import Phrase, Problem
from bot.i18n.catalog import FALLBACK, lookup

PLACEHOLDER = re.compile(r"\{(\w+)(:code)?\}")


@dataclass(frozen=True)
class Texts:
    language: str = FALLBACK
    platform: str = ""

    def __call__(self, key: str, /, **values: Any) -> Markdown:
        return Markdown(self._render(key, values, markdown=True))

    def plain(self, key: str, /, **values: Any) -> str:
        """For buttons, shells and models, where nothing reads Markdown."""
        return self._render(key, values, markdown=False)

    def tell(self, what: Phrase | Problem) -> Markdown:
        phrase = what.phrase if isinstance(what, Problem) else what
        return self(phrase.key, **phrase.values)

    def tell_plain(self, what: Phrase | Problem) -> str:
        phrase = what.phrase if isinstance(what, Problem) else what
        return self.plain(phrase.key, **phrase.values)

    def when(self, moment: datetime) -> str:
        """An exact date and time, with its zone."""
        from babel.dates import format_date

        zone = getattr(moment.tzinfo, "key", None) or moment.tzname()
        return f"{format_date(moment.date(), 'medium', self.locale)} {moment:%H:%M} ({zone})"

    def length(self, seconds: int) -> str:
        """As in "1 hr 5 min". It has no last full stop, since the sentence may end there."""
        from babel.units import format_unit

        counts = {"hour": seconds // 3600, "minute": seconds // 60 % 60, "second": seconds % 60}
        parts = (
            format_unit(count, f"duration-{unit}", "short", locale=self.locale)
            for unit, count in counts.items()
            if count
        )
        return " ".join(parts).removesuffix(".")

    @property
    def locale(self) -> str:
        """For Babel, which may not know the language."""
        from babel import localedata

        return self.language if localedata.exists(self.language) else FALLBACK

    @property
    def slash(self) -> str:
        kind = platforms.find(self.platform) if self.platform not in ("", TERMINAL) else None
        return kind.slash if kind else "/"

    def _render(self, key: str, values: dict[str, Any], markdown: bool) -> str:
        language, entry = lookup(self.language, key)
        template = entry if isinstance(entry, str) else _plural(entry, language, values["count"])

        def fill(found: re.Match[str]) -> str:
            value = self.slash if found[1] == "slash" else values[found[1]]
            if isinstance(value, Phrase):
                return self._render(value.key, value.values, markdown)
            text = self.when(value) if isinstance(value, datetime) else value if isinstance(value, str) else str(value)
            if not markdown:
                return text
            return code(text) if found[2] else escape(text)

        return PLACEHOLDER.sub(fill, template)


ENGLISH = Texts()


def fixed_parts(text: str) -> set[str]:
    """What a translation must keep as it is: placeholders, commands and code."""
    return set(re.findall(r"`[^`]*`|\{slash\}\w*|\{[^{}]*\}", text))


def _plural(forms: dict[str, str], language: str, count: int) -> str:
    from babel import Locale, localedata

    category = Locale.parse(language).plural_form(count) if localedata.exists(language) else "other"
    return forms.get(category, forms["other"])
