"""Splitting one simple command into words as bash does. The grammar finds commands; its words are not trusted."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from bot.policy.commands.verdict import Refusal

BLANKS = re.compile(r"(?:[ \t]+(?:\\\n)*)*")
PART = re.compile(
    r"""'(?P<single>[^']*)'
      | "(?P<double>(?:[^"\\]|\\.)*)"
      | \\(?P<escaped>[^\n])
      | \$'(?P<ansi>(?:[^'\\]|\\[tn])*)'
      | \$(?P<name>[A-Za-z_]\w*|[?$]|\{[A-Za-z_]\w*\})
      | (?P<bare>[^\s'"\\$`;&|<>()]+|\$(?=[ \t]|\Z))""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
QUOTED_PART = re.compile(
    r"""\\(?P<escaped>[$`"\\])|\$(?P<name>[A-Za-z_]\w*|[?$]|\{[A-Za-z_]\w*\})
      | (?P<bare>[^$`\\]+|\\(?!\n)|\$(?=[ |)/]|\Z))""",
    re.VERBOSE | re.ASCII,
)
REDIRECT = re.compile(r"\d?(?:<<<|<<|<>|<&|>>|>&|>\||<|>)|&>>?")
EXPANDS = re.compile(r"[*?]|\[.+\]|\{.*(?:,|\.\.).*\}")
LITERAL_HINT = "Write the value out and quote it. If it comes from another command, run that one first."


@dataclass(frozen=True)
class Word:
    text: str
    known: str | None = None  # None for a literal; else the start that every expansion shares
    several: bool = False  # may expand to any number of words
    assigns: bool = False  # starts with an unquoted NAME=

    @property
    def literal(self) -> bool:
        return self.known is None

    @property
    def never_a_flag(self) -> bool:
        return not self.text.startswith(("-", "+")) and self.known != ""


ANYTHING = Word("…", "", several=True)


@dataclass(frozen=True)
class Simple:
    words: tuple[Word, ...]
    silent: bool = False  # nothing arrives on its standard input


def split(source: str, variables: Mapping[str, str]) -> tuple[list[Word], list[Word]]:
    """The words of a command, and what its input is redirected from. Refuses a redirect that could write."""
    words: list[Word] = []
    inputs: list[Word] = []
    at = _skip_blanks(source, 0)
    while at < len(source):
        if redirect := REDIRECT.match(source, at):
            target, at = _word(source, _skip_blanks(source, redirect.end()), variables)
            _check_redirect(redirect[0], target)
            if "<" in redirect[0]:
                inputs.append(target if redirect[0] == "<" else ANYTHING)
            if redirect[0].startswith("&") and source[at:].strip():
                raise unsupported(source)  # sh would start a second command here
        else:
            word, at = _word(source, at, variables)
            if source[at : at + 1] in ("<", ">") and re.fullmatch(r"\d+|.*\}", word.text):
                raise unsupported(source)  # a descriptor, or a variable that receives one
            words.append(word)
        at = _skip_blanks(source, at)
    return words, inputs


def unsupported(source: str) -> Refusal:
    hint = (
        "Use plain commands joined by |, &&, || or ;. Substitutions, here-documents, assignments and background jobs "
        "are not checked: split the line and write values out."
    )
    return Refusal("policy.syntax", hint, text=source[:60])


def require_literal(word: Word) -> str:
    if not word.literal:
        raise Refusal("policy.expansion", LITERAL_HINT, text=word.text[:60])
    return word.text


def _skip_blanks(source: str, at: int) -> int:
    found = BLANKS.match(source, at)
    return found.end() if found else at


def _check_redirect(operator: str, target: Word) -> None:
    kind = operator.lstrip("0123456789")
    if kind == "<<<":
        return
    text = require_literal(target)
    if kind == "<" and (text == "/dev/null" or not re.search(r"(^|/)dev/", text)):
        return
    if kind in (">", ">>", "&>", "&>>") and text == "/dev/null":
        return
    if kind != ">&" or text not in ("1", "2"):
        hint = "Output may only go to /dev/null, and input only come from a file. To write a file, put it in the plan."
        raise Refusal("policy.redirect", hint, text=f"{operator} {text}"[:60])


def _word(source: str, start: int, variables: Mapping[str, str]) -> tuple[Word, int]:
    text = shape = ""  # `shape` is `text` with whatever is quoted blanked out
    at, variable, splits = start, False, False
    while part := PART.match(source, at):
        at, kind = part.end(), part.lastgroup or ""
        piece, unknown = part[kind], False
        if kind == "double":
            piece, unknown = _double_quoted(piece, variables)
        elif kind == "name":
            piece, unknown = _variable(piece, variables)
            splits |= unknown
        elif kind == "ansi":
            # A shell without $'…' keeps the dollar, so the value is not certain.
            unknown = True
        variable |= unknown
        text += piece
        shape += piece if kind == "bare" else "_" * len(piece)
    if at == start or source[start] == "#" or source[at : at + 1] not in ("", " ", "\t", "<", ">"):
        raise unsupported(source[start:] or source)
    expands = EXPANDS.search(shape)
    if variable:
        return Word(text, "", several=splits or bool(expands)), at
    if expands:
        return Word(text, text[: len(re.split(r"[*?\[{]", shape)[0])], several=True), at
    return Word(text, assigns=bool(re.match(r"\w+=", source[start:at]))), at


def _double_quoted(source: str, variables: Mapping[str, str]) -> tuple[str, bool]:
    text, at, any_unknown = "", 0, False
    while at < len(source):
        part = QUOTED_PART.match(source, at)
        if not part:
            raise unsupported(source[at:])
        piece, unknown = _variable(part["name"], variables) if part["name"] else (part["escaped"] or part[0], False)
        text, at, any_unknown = text + piece, part.end(), any_unknown or unknown
    return text, any_unknown


def _variable(name: str, variables: Mapping[str, str]) -> tuple[str, bool]:
    value = variables.get(name.strip("{}"))
    return (f"${name}", True) if value is None else (value, False)
