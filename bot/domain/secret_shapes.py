"""Finding secrets that nobody told us about: by their shape, or by the name in front of them."""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate

from bot.domain.package_data import data_patterns

Span = tuple[int, int]

_PATTERNS = data_patterns("domain/secret_shapes.toml")
_compiled = cache(re.compile)


def find_secrets(text: str) -> Iterator[Span]:
    """A margin can't be told from a line's own start for sure, so the text is searched with and without them."""
    yield from _find(text)
    signs = "[-+ ]" if "@@ -" in text else "[-+]"  # a unified diff indents its unchanged lines
    margin = _compiled(f"^(?:{_PATTERNS['margin']})?(?:[<>!] |{signs})?")
    lines = [margin.sub("", line, 1) for line in text.split("\n")]
    if len(bare := "\n".join(lines)) < len(text):
        ends, true_ends = (list(accumulate(len(line) + 1 for line in each)) for each in (lines, text.split("\n")))
        for span in _find(bare):
            for piece in _compiled(r"[^\n]+").finditer(bare, *span):
                row = bisect(ends, piece.start())
                yield piece.start() + true_ends[row] - ends[row], piece.end() + true_ends[row] - ends[row]


def _find(text: str) -> Iterator[Span]:
    lowered = text.lower()
    for table in ("shapes", "named"):
        for words, pattern in _PATTERNS[table]:
            if words and not any(word in lowered for word in words.split()):
                continue
            for found in _compiled(pattern).finditer(text):
                group = found.lastindex or 0
                value = found[group].lstrip("/" if table == "shapes" else "")  # in these places it is no path
                if (table == "shapes" or _is_secret_name(found[1])) and not _pattern("reference").match(value):
                    yield found.span(group)
    if "PRIVATE KEY" in text:
        yield from _private_keys(text)
    yield from _assigned(text)


def _pattern(name: str) -> re.Pattern[str]:
    return _compiled(_PATTERNS[name])


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()
    excepted = name == "NOPASSWD" or _pattern("not_a_secret_name").search(words)
    return bool(_pattern("secret_name").search(words)) and not excepted


def _private_keys(text: str) -> Iterator[Span]:
    """The body of each key, even where an excerpt has lost the line before or after it."""
    marks = list(_compiled(r"-----(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----").finditer(text))
    for before, after in zip([None, *marks], [*marks, None], strict=True):
        opened, closed = bool(before and before[1] == "BEGIN"), bool(after and after[1] == "END")
        if not (opened or closed):
            continue
        start, end = before.end() if before else 0, after.start() if after else len(text)
        previous = -100
        for found in _pattern("key_line").finditer(text, start, end):
            is_last_line = closed and found.start() - previous < 40 and end - found.end() < 40
            if len(found[1]) >= 40 or is_last_line or (opened and closed and len(found[1]) >= 16):
                previous = found.end()
                yield found.span(1)


def _assigned(text: str) -> Iterator[Span]:
    position = 0
    while found := _pattern("assignment").search(text, position):
        position = found.end()
        if not _is_secret_name(found[1]) or (text[found.start() - 1 : found.start()] in ("/", "{") and found[2] == ":"):
            continue  # `/etc/passwd:root` from grep, and `{{secret:NAME}}`
        if _pattern("not_a_setting").match(text, found.start()):
            continue
        if quoted := _pattern("quoted_value").match(text, position):
            value, position = quoted[quoted.lastindex or 0], quoted.end()
            is_label = " " in value and _pattern("prose").search(value) and not found[1].isupper()
            if not (_pattern("reference").match(value) or is_label):
                yield quoted.span(quoted.lastindex or 0)
        elif block := _compiled(r"[|>][+-]?\r?\n([ \t]++)(?!\d+\t)\S[^\n]*+(?:\n\1[^\n]*+)*+").match(text, position):
            if "-----BEGIN" not in block[0]:
                position = block.end()
                yield from (line.span() for line in _compiled(r"\S[^\r\n]*").finditer(text, block.end(1), position))
        else:
            position, is_secret = _bare_value(text, found)
            if is_secret:
                yield found.end(), position


def _bare_value(text: str, found: re.Match[str]) -> tuple[int, bool]:
    """Where an unquoted value ends, and whether it is a secret rather than code or prose."""
    name, sign, start = found[1], found[2], found.end()
    before = text[max(0, found.start() - 60) : found.start()]
    starts_line = _pattern("line_start").search(before) is not None
    word = _compiled(r"[^\s\0]++" if starts_line else r"""[^\s\0&;,"'`]++""").match(text, start)
    if not word or before.endswith(("{{ ", "${")):
        return start, False
    value, end = word[0], word.end()
    if _pattern("reference").match(value) or _pattern("keyword").fullmatch(value):
        return end, False
    if value.isdigit() and len(value) < 4:
        return end, False
    is_password = bool(re.search(f"pass|pw|{_PATTERNS['password_words']}", name.lower()))
    is_name = re.match(r"[^\W\d]++[,;:.)\]}]*+$", value)
    if sign == "=" and (name.isupper() or name.startswith("-") or before.endswith(("?", "&", ";"))):
        return end, not re.match(r"[A-Za-z_.]++(?:\(\)|[(\[][\"'])", value)
    if _pattern("expression").match(value) and not re.match(r"[!&*]\S*?\d", value):
        return end, False
    if is_name and (not value[-1].isalpha() or text[end : end + 1] == "," or _names_a_variable(name, sign, value)):
        return end, False
    rest = _compiled(r"(?:[ \t]{1,4}[^\s#;]\S{0,60}+){0,12}").match(text, end)
    if rest and rest[0] and is_name and sign != "=":
        is_phrase = starts_line and is_password and not name.istitle() and not _pattern("prose").search(value + rest[0])
        return (rest.end(), True) if is_phrase else (end, False)
    if is_name and not starts_line and sign != "=":
        return end, is_password and len(value) >= 8 and not name.istitle()
    return end, is_password or name.isupper() or len(value) >= (12 if is_name else 6)


def _names_a_variable(name: str, sign: str, value: str) -> bool:
    """`self.token = token`, `password = new_password`, `token: Token`."""
    if name.isupper() or name.startswith(("self.", "this.")):
        return not name.isupper()
    if ":" in sign:
        return value in ("Token", "Secret", "SecretStr", "Password")
    return value.lower().split("_")[-1] == re.split(r"[_.]", name.lower())[-1] and value.count("_") < 2
