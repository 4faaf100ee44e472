"""CommonMark as runs of styled text. Marks that only look like formatting, as in `2*3*4`, stay text."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

PHONE_COLUMNS = 34
DEEPEST = 40

Styles = tuple[str, ...]  # outermost first: HTML tag names, and "pre LANGUAGE"

_MAY_BE_MARKDOWN = re.compile(r"[\\`*_\[|~&\r\0]|^(?:[ \t#>+=-]|\d+[.)])", re.MULTILINE)
_EMPHASIS = {"strong": "b", "em": "i", "s": "s"}


class Run(NamedTuple):
    text: str
    styles: Styles = ()


def render(markdown: str) -> list[Run]:
    if not _MAY_BE_MARKDOWN.search(markdown):
        return [Run(markdown)]
    tokens = _parser().parse(markdown)
    if any(token.level >= DEEPEST - 1 for token in tokens):  # the parser drops what lies deeper
        return [Run(markdown)]
    return _Page(markdown).write(tokens)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Literal(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return url.startswith(("http://", "https://"))

        def normalizeLink(self, url: str) -> str:
            return url

    # These rules would swallow `[name]: value` lines and the brackets of `<host:port>`.
    return Literal("js-default", {"maxNesting": DEEPEST}).disable(["reference", "autolink", "image"])


class _Page:
    def __init__(self, markdown: str) -> None:
        self._source = re.split(r"\r\n?|\n", markdown)
        self._runs: list[Run] = []
        self._quotes = self._items = 0
        self._markers = ""  # of list items that have no text yet
        self._last_line = 0
        self._same_quote = False

    def write(self, tokens: Sequence["Token"]) -> list[Run]:
        stream = iter(tokens)
        for token in stream:
            match token.type:
                case "paragraph_open":
                    self._block(token, _inline(next(stream)))
                case "heading_open":
                    self._block(token, _bold(_inline(next(stream))) or [Run(token.markup)])
                case "fence" | "code_block":
                    self._block(token, _code(token), indented=False)
                case "hr":
                    self._block(token, [Run("———")])
                case "table_open":
                    self._block(token, self._table(token, _rows(stream)), indented=False)
                case "list_item_open":
                    self._markers += f"{token.info}{token.markup} " if token.info else _bullet(token.markup)
                    self._items += 1
                case "list_item_close":
                    if self._markers:
                        self._block(token, [])
                    self._items -= 1
                case "blockquote_open" | "blockquote_close":
                    self._quotes += token.nesting
                    self._same_quote &= self._quotes > 0
        return self._runs

    def _block(self, token: "Token", runs: list[Run], indented: bool = True) -> None:
        quote = ("blockquote",) if self._quotes else ()  # Telegram's quotes don't nest
        first, last = token.map or (0, self._last_line + 1)
        if self._runs:
            self._runs.append(Run("\n\n" if first > self._last_line else "\n", quote if self._same_quote else ()))
        if self._markers:
            lead = "   " * (self._items - self._markers.count(" ")) + self._markers + ("" if indented else "\n")
        else:
            lead = "   " * self._items if indented else ""
        self._runs += [Run(text, quote + styles) for text, styles in (Run(lead), *runs) if text]
        self._markers, self._last_line, self._same_quote = "", last, bool(quote)

    def _table(self, token: "Token", rows: list[list[list[Run]]]) -> list[Run]:
        first, last = token.map or (0, 0)
        lines = self._source[first:last]
        if any(len(re.split(r"(?<!\\)\|", line.strip("> \t").strip("|"))) > len(rows[0]) for line in lines):
            return [Run("\n".join(lines), ("pre",))]  # the parser drops cells that have no heading
        cells = [["".join(run.text for run in cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        if len(rows) > 1 and sum(widths) + 2 * (len(widths) - 1) > PHONE_COLUMNS:
            return _records(rows[0], rows[1:])
        cells.insert(1, ["-" * width for width in widths])
        return [Run("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells), ("pre",))]


def _bullet(mark: str) -> str:
    return "+ " if mark == "+" else "• "  # a plus may be a diff's


def _code(token: "Token") -> list[Run]:
    info = token.info.strip()
    language = found[0] if (found := re.match(r"[\w+#-]{1,20}(?!\S)", info, re.ASCII)) else ""
    caption = info.removeprefix(language).strip()  # such as the host that a command runs on
    code = Run(token.content.removesuffix("\n"), (f"pre {language}".strip(),))
    return [Run(caption, ("i",)), Run("\n"), code] if caption else [code]


def _rows(stream: Iterator["Token"]) -> list[list[list[Run]]]:
    rows: list[list[list[Run]]] = []
    while (token := next(stream)).type != "table_close":
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            rows[-1].append(_inline(token))
    return rows


def _records(headings: list[list[Run]], rows: list[list[list[Run]]]) -> list[Run]:
    """A wide table, as a paragraph for each row."""
    runs: list[Run] = []
    for row in rows:
        for column, (heading, cell) in enumerate(zip(headings, row, strict=True)):
            line = [*heading, Run(": "), *cell] if heading else cell
            runs += [Run("\n"), *line] if column else [Run("\n\n"), *_bold(line)]
    return runs[1:]


def _bold(runs: list[Run]) -> list[Run]:
    return [run if {"b", "code"} & {*run.styles} else Run(run.text, ("b", *run.styles)) for run in runs]


def _inline(parent: "Token") -> list[Run]:
    tokens = [token for token in parent.children or () if token.content or token.type != "text"]
    meant = _meant_emphasis(tokens)
    runs: list[Run] = []
    styles: list[str] = []
    target, label_start = "", 0
    for index, token in enumerate(tokens):
        now = tuple(dict.fromkeys(styles))
        if index in meant:
            styles = [*styles, _EMPHASIS[token.tag]] if token.nesting > 0 else styles[:-1]
        elif token.type == "code_inline":
            runs.append(Run(token.content, ("code",)))  # Telegram allows no other style with it
        elif token.type == "link_open":
            target, label_start = " ".join(map(str, token.attrs.values())), len(runs)
        elif token.type == "link_close":
            # Spelt out: Telegram drops targets that it dislikes, and a reader should see where a link leads.
            if "".join(run.text for run in runs[label_start:]) != target:
                runs.append(Run(f" ({target})", now))
        else:
            runs.append(Run("\n" if token.tag == "br" else token.content or token.markup, now))
    return runs


def _meant_emphasis(tokens: Sequence["Token"]) -> set[int]:
    """The positions of the marks that are emphasis, and not part of a name, a sum or a file pattern."""

    def text(index: int) -> str:
        return tokens[index].content if 0 <= index < len(tokens) and tokens[index].type == "text" else " "

    meant: set[int] = set()
    opened = []
    for end, token in enumerate(tokens):
        if token.tag in _EMPHASIS and token.nesting > 0:
            opened.append(end)
        elif token.tag in _EMPHASIS:
            start = opened.pop()
            attached = re.match(r"[A-Za-z0-9/.=_*)\]-]", text(start - 1)[-1])
            pattern = text(start + 1)[0] in "./" or text(end - 1)[-1] == "/" or re.match(r"\.?[\w/]", text(end + 1))
            if not (token.markup == "__" or attached or (len(token.markup) == 1 and pattern)):
                meant |= {start, end}
    return meant
