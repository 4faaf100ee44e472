"""CommonMark as spans of styled text. Marks that only look like formatting, as in `2*3*4`, stay text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

DEEPEST = 40
LONGEST_LINK = 500

Styles = tuple[str, ...]  # outermost first: "quote", "pre LANGUAGE", "bold", "italic", "strike" and "code"

_MAY_BE_MARKDOWN = re.compile(r"[\\`*_\[|~&\r\0]|^(?:[ \t#>+=-]|\d+[.)])", re.MULTILINE)
_SURROGATE = re.compile("[\ud800-\udfff]")
_EMPHASIS = {"strong": "bold", "em": "italic", "s": "strike"}


class Span(NamedTuple):
    text: str
    styles: Styles = ()
    url: str = ""

    @property
    def code_block(self) -> str:
        """Its "pre" style, if it has one."""
        return next((style for style in self.styles if style.startswith("pre")), "")


class Look(NamedTuple):
    """Where the platforms differ."""

    indent: str
    table_columns: int  # what a phone shows in a code block without wrapping
    links: bool  # whether a label stands for its target; if not, the target is spelt out


def render(markdown: str, look: Look) -> list[Span]:
    markdown = encodable(markdown)
    if _MAY_BE_MARKDOWN.search(markdown):
        tokens = _parser(look.links).parse(markdown)
        if all(token.level < DEEPEST - 1 for token in tokens):  # the parser drops what lies deeper
            return joined(_Layout(markdown, look).write(tokens))
    return joined([Span(markdown)])


def joined(spans: Iterable[Span]) -> list[Span]:
    """The same text in as few spans as possible."""
    groups = groupby((span for span in spans if span.text), lambda span: (span.styles, span.url))
    return [Span(text_of(group), *alike) for alike, group in groups]


def text_of(spans: Iterable[Span]) -> str:
    return "".join(span.text for span in spans)


def encodable(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)


@cache
def _parser(links: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    class Literal(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return url.startswith(("http://", "https://"))

        def normalizeLink(self, url: str) -> str:
            return url

    options = "js-default", {"maxNesting": DEEPEST}
    parser = MarkdownIt(*options) if links else Literal(*options).disable("image")
    # These rules would swallow `[name]: value` lines and the brackets of `<host:port>`.
    return parser.disable(["reference", "autolink"])


class _Layout:
    def __init__(self, markdown: str, look: Look) -> None:
        self._source, self._look = re.split(r"\r\n?|\n", markdown), look
        self._spans: list[Span] = []
        self._quotes = self._items = 0
        self._markers = ""  # of list items that have no text yet
        self._last_line = 0
        self._same_quote = False

    def write(self, tokens: Sequence["Token"]) -> list[Span]:
        stream, links = iter(tokens), self._look.links
        for token in stream:
            match token.type:
                case "paragraph_open":
                    self._block(token, _inline(next(stream), links))
                case "heading_open":
                    self._block(token, _bold(_inline(next(stream), links)) or [Span(token.markup)])
                case "fence" | "code_block":
                    self._block(token, _code(token), indented=False)
                case "hr":
                    self._block(token, [Span("———")])
                case "table_open":
                    self._block(token, self._table(token, _rows(stream, links)), indented=False)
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
        return self._spans

    def _block(self, token: "Token", spans: list[Span], indented: bool = True) -> None:
        quote = ("quote",) if self._quotes else ()  # no platform nests them
        first, last = token.map or (0, self._last_line + 1)
        if self._spans:
            self._spans.append(Span("\n\n" if first > self._last_line else "\n", quote if self._same_quote else ()))
        indent = self._look.indent
        if self._markers:
            lead = indent * (self._items - self._markers.count(" ")) + self._markers + ("" if indented else "\n")
        else:
            lead = indent * self._items if indented else ""
        self._spans += [Span(text, quote + styles, url) for text, styles, url in (Span(lead), *spans)]
        self._markers, self._last_line, self._same_quote = "", last, bool(quote)

    def _table(self, token: "Token", rows: list[list[list[Span]]]) -> list[Span]:
        first, last = token.map or (0, 0)
        lines = self._source[first:last]
        if any(len(re.split(r"(?<!\\)\|", line.strip("> \t").strip("|"))) > len(rows[0]) for line in lines):
            return [Span("\n".join(lines), ("pre",))]  # the parser drops cells that have no heading
        cells = [[text_of(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        has_links = any(span.url for row in rows for cell in row for span in cell)
        if len(rows) > 1 and (has_links or sum(widths) + 2 * (len(widths) - 1) > self._look.table_columns):
            return _records(rows[0], rows[1:])
        cells.insert(1, ["-" * width for width in widths])
        return [Span("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells), ("pre",))]


def _bullet(mark: str) -> str:
    return "+ " if mark == "+" else "• "  # a plus may be a diff's


def _code(token: "Token") -> list[Span]:
    info = token.info.strip()
    language = found[0] if (found := re.match(r"[\w+#-]{1,20}(?!\S)", info, re.ASCII)) else ""
    caption = info.removeprefix(language).strip()  # such as the host that a command spans on
    code = Span(token.content.removesuffix("\n") or " ", (f"pre {language}".strip(),))
    return [Span(caption, ("italic",)), Span("\n"), code] if caption else [code]


def _rows(stream: Iterator["Token"], links: bool) -> list[list[list[Span]]]:
    rows: list[list[list[Span]]] = []
    while (token := next(stream)).type != "table_close":
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            rows[-1].append(_inline(token, links))
    return rows


def _records(headings: list[list[Span]], rows: list[list[list[Span]]]) -> list[Span]:
    """A wide table, as a paragraph for each row."""
    spans: list[Span] = []
    for row in rows:
        for column, (heading, cell) in enumerate(zip(headings, row, strict=True)):
            line = [*heading, Span(": "), *cell] if heading else cell
            spans += [Span("\n"), *line] if column else [Span("\n\n"), *_bold(line)]
    return spans[1:]


def _bold(spans: list[Span]) -> list[Span]:
    return [Span(text, has if {"bold", "code"} & {*has} else ("bold", *has), url) for text, has, url in spans]


def _inline(parent: "Token", links: bool) -> list[Span]:
    tokens = [token for token in parent.children or () if token.content or token.type != "text"]
    meant = _meant_emphasis(tokens)
    spans: list[Span] = []
    styles: list[str] = []
    target, url, label_start = "", "", 0
    for index, token in enumerate(tokens):
        now = tuple(dict.fromkeys(styles))
        if index in meant:
            styles = [*styles, _EMPHASIS[token.tag]] if token.nesting > 0 else styles[:-1]
        elif token.type == "code_inline":
            spans.append(Span(token.content, ("code",), url))  # Telegram allows no other style with it
        elif token.type == "link_open":
            target, label_start = " ".join(map(str, token.attrs.values())), len(spans)
            url = _openable(str(token.attrs["href"])) if links else ""
        elif token.type == "link_close":
            # Spelt out: Telegram drops targets that it dislikes, and a reader should see where a link leads.
            if not url and text_of(spans[label_start:]) != target:
                spans.append(Span(f" ({target})", now))
            url = ""
        elif token.type == "image":
            spans.append(Span(f"{token.content} ({token.attrs['src']})".lstrip(), now, url))
        else:
            spans.append(Span("\n" if token.tag == "br" else token.content or token.markup, now, url))
    return spans


def _openable(url: str) -> str:
    return url if url.startswith(("http://", "https://", "mailto:")) and len(url) <= LONGEST_LINK else ""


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
