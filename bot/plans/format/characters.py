"""Which characters of a plan count, which would not be seen, and which marks give the file its structure."""

import re
import unicodedata

_UNUSUAL = re.compile(r"[^\t\n -~]")
_BLANK_LETTERS = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0\U000e0000-\U000e0fff]")
_JOINERS = re.compile("[\u200c\u200d\ufe00-\ufe0f]")
FENCE_MARK = re.compile(r"`{3,}|~{3,}")
HIDING_HTML = re.compile(
    r"<(?=!--|\?|!\[|(?:details|script|style|textarea|template|iframe|noscript|div|pre)(?:[\s>]|$))", re.IGNORECASE
)
SETTINGS_LINE = re.compile(r"`?((?:host|timeout)=[^`]*|undo=none)`?", re.IGNORECASE)

_OUTLINE_MARK = re.compile(r"^([ \t]*)(?=#|[-=]+[^\S\n]*$)", re.MULTILINE)
_ITEM_MARK = re.compile(r"^(?=[-*+•–](?:\s|$)|\$\s|`?(?:host|timeout|undo)=)|^\d+(?=[.)](?!\d))", re.MULTILINE | re.I)
_ESCAPED_MARK = re.compile(r"^([ \t]*\d*)\\(?=[-#=*+•–$.)]|`?(?:host|timeout|undo)=)", re.MULTILINE | re.IGNORECASE)
_ESCAPED_FENCE = re.compile(r"(?:\\`){3,}|(?:\\~){3,}")


def normalised(text: str) -> str:
    """The same text, however an editor saved it."""
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def hidden_character(text: str, *, odd_spaces: bool = False) -> tuple[int, str] | None:
    """The position and name of the first character that a reader would miss or mistake."""
    for found in _UNUSUAL.finditer(text):
        if _hidden(found) or (not odd_spaces and unicodedata.category(found[0]) == "Zs"):
            return found.start(), f"U+{ord(found[0]):04X}"
    return None


def visible(text: str) -> str:
    return _UNUSUAL.sub(lambda found: "" if _hidden(found) else found[0], normalised(text))


def _hidden(found: re.Match[str]) -> bool:
    if _JOINERS.match(found[0]):  # part of the spelling in emoji, Persian and Indic scripts
        before = found.string[max(0, found.start() - 2) : found.start()]
        base = (before.removesuffix("\ufe0f") if found[0] == "\u200d" else before)[-1:]
        return base.isascii() or base.isspace() or _is_blank(base) or bool(_JOINERS.match(base))
    return _is_blank(found[0])


def _is_blank(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp") or bool(_BLANK_LETTERS.match(character))


def folded(text: str) -> str:
    """Lower case without diacritics, for comparing words as people type them."""
    lower = text.casefold()
    if lower.isascii():
        return lower
    letters = unicodedata.normalize("NFKD", lower.replace("ł", "l"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def as_paragraphs(text: str) -> str:
    """Text that holds no heading, fence or hiding HTML. Its lists stay lists."""
    shown = HIDING_HTML.sub("&lt;", visible(text).strip())
    unfenced = FENCE_MARK.sub(lambda run: "".join(f"\\{mark}" for mark in run[0]), shown)
    return _OUTLINE_MARK.sub(r"\1\\", unfenced)


def as_item(text: str) -> str:
    """Text that also starts no other item, and sets nothing on its own."""
    lines = "\n".join(line.strip() for line in visible(text).split("\n"))
    return _ITEM_MARK.sub(r"\g<0>\\", as_paragraphs(lines))


def unescaped(text: str) -> str:
    fenced = _ESCAPED_FENCE.sub(lambda run: run[0].replace("\\", ""), _ESCAPED_MARK.sub(r"\1", text))
    return visible(fenced.replace("&lt;", "<")).strip()
