"""CommonMark read into the three things that Slack's rich text can show: prose, quotations and code."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

WIDEST_TABLE = 42  # what a phone shows in a code block without wrapping
DEEPEST = 40
INDENT = "    "
HIGHLIGHTED = ("diff", "bash", "json", "yaml", "python", "sql")
STYLES = {"strong": "bold", "em": "italic", "s": "strike"}


@dataclass(frozen=True)
class Span:
    text: str
    styles: frozenset[str] = frozenset()
    url: str = ""


@dataclass(frozen=True)
class Passage:
    kind: Literal["prose", "quote", "code"]
    spans: tuple[Span, ...]
    language: str = ""

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


def read(markdown: str) -> list[Passage]:
    tokens = _parser().parse(markdown)
    if any(token.level >= DEEPEST - 1 for token in tokens):  # the parser drops what lies deeper
        return [_code(markdown)]
    runs: list[tuple[Passage, list[Span]]] = []
    for gap, passage in _leaves(iter(tokens)):
        if runs and passage.kind == runs[-1][0].kind != "code":
            runs[-1][1].extend((Span(gap), *passage.spans))
        elif passage.text:
            runs.append((passage, list(passage.spans)))
    return [replace(first, spans=joined(spans)) for first, spans in runs]


def plain(passages: Iterable[Passage]) -> str:
    return "\n".join(passage.text for passage in passages)


def joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    """The same text in as few spans as possible."""
    groups = groupby((span for span in spans if span.text), lambda span: (span.styles, span.url))
    return tuple(Span("".join(span.text for span in group), *look) for look, group in groups)


@cache
def _parser() -> MarkdownIt:
    # Link definitions stay text, since they would vanish.
    options = {"html": False, "maxNesting": DEEPEST}
    return MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).disable("reference")


def _leaves(tokens: Iterator[Token]) -> Iterator[tuple[str, Passage]]:
    """Each paragraph, table and code block, with the gap before it. List markers become text, so that steps keep
    their numbers across code blocks and messages."""
    quotes, marker, heading = 0, "", False
    numbers: list[int | None] = []
    gap = "\n\n"
    for token in tokens:
        kind: Literal["prose", "quote"] = "quote" if quotes else "prose"
        if marker and token.type in ("fence", "code_block", "table_open", "list_item_open", "list_item_close"):
            yield gap, Passage(kind, (Span(marker),))
            marker = ""
        match token.type:
            case "blockquote_open" | "blockquote_close":
                quotes += token.nesting
            case "heading_open" | "heading_close":
                heading = token.nesting > 0
            case "bullet_list_open" | "ordered_list_open":
                numbers.append(int(token.attrs.get("start", 1)) if token.tag == "ol" else None)
            case "bullet_list_close" | "ordered_list_close":
                numbers.pop()
                gap = "\n" if numbers else "\n\n"
            case "list_item_open":
                number = numbers[-1]
                marker = INDENT * (len(numbers) - 1) + ("• " if number is None else f"{number}{token.markup} ")
                numbers[-1] = None if number is None else number + 1
            case "inline":
                lead = marker or INDENT * len(numbers)
                yield gap, Passage(kind, (Span(lead), *_spans(token, ["bold"] * heading)))
                marker, gap = "", "\n" if numbers else "\n\n"
            case "fence" | "code_block":
                yield gap, _code(token.content.removesuffix("\n"), token.info.strip().partition(" ")[0].lower())
            case "table_open":
                yield gap, _table(tokens)
            case "hr":
                yield gap, Passage(kind, (Span("———"),))


def _code(text: str, language: str = "") -> Passage:
    return Passage("code", (Span(text or " "),), language if language in HIGHLIGHTED else "")


def _spans(inline: Token, styles: list[str]) -> Iterator[Span]:
    url = ""
    for token in inline.children or ():
        if token.tag in STYLES and token.nesting > 0:
            styles.append(STYLES[token.tag])
        elif token.tag in STYLES:
            styles.pop()
        elif token.type == "link_open":
            url = str(token.attrs["href"])
        elif token.type == "link_close":
            if url and not _opens(url):
                yield Span(f" ({url})")
            url = ""
        elif token.type == "image":
            yield Span(f"{token.content} ({token.attrs['src']})".lstrip())
        else:
            text = "\n" if token.tag == "br" else token.content
            look = frozenset(styles + ["code"] * (token.type == "code_inline"))
            yield Span(text, look, url if _opens(url) else "")


def _opens(url: str) -> bool:
    return url.startswith(("http://", "https://", "mailto:")) and len(url) <= 500


def _table(tokens: Iterator[Token]) -> Passage:
    rows: list[list[tuple[Span, ...]]] = []
    while (token := next(tokens)).type != "table_close":
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            rows[-1].append(tuple(_spans(token, [])))
    cells = [["".join(span.text for span in cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    has_links = any(span.url for row in rows for cell in row for span in cell)
    if len(rows) > 1 and (has_links or sum(widths) + 2 * (len(widths) - 1) > WIDEST_TABLE):
        return Passage("prose", tuple(_records(cells[0], rows[1:]))[1:])
    cells.insert(1, ["-" * width for width in widths])
    return _code("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def _records(names: Sequence[str], rows: Sequence[Sequence[tuple[Span, ...]]]) -> Iterator[Span]:
    """A wide table as one labelled line a cell."""
    for row in rows:
        for column, (name, cell) in enumerate(zip(names, row, strict=True)):
            yield Span("\n" if column else "\n\n")
            if name:
                yield from (Span(name, frozenset({"bold"})), Span(": "))
            yield from cell
