"""Markdown as coloured lines. Only the terminal's own sixteen colours are used, so that any palette suits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.padding import Padding
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from bot.channels.terminal.text import harmless, numbered
from bot.domain.chat import Button

LONGEST_HIGHLIGHTED = 20_000


@dataclass(frozen=True)
class Palette:
    accent: str
    code: str  # a Rich syntax theme; empty for no colour at all


THEMES = {"dark": Palette("cyan", "ansi_dark"), "light": Palette("blue", "ansi_light"), "none": Palette("none", "")}
_DIFF = {"+": "green", "-": "red", "@": "dim"}
_BUTTONS = {"primary": "bold green", "danger": "red"}


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = self.text.plain.removesuffix("\n")
        if self.lexer_name == "diff":
            text = Text("\n").join(Text(line, _DIFF.get(line[:1], "")) for line in code.split("\n"))
        elif self.theme and len(code) < LONGEST_HIGHLIGHTED:
            text = Syntax(code, self.lexer_name, theme=self.theme).highlight(code)
            text.remove_suffix("\n")
        else:
            text = Text(code)
        text.no_wrap, text.overflow, text.justify = False, "fold", "default"
        yield Padding(text, (0, 0, 0, 2))


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(self.text.plain, "bold")


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"  # Rich would cut a long cell short
            yield table


class _Message(markdown.Markdown):
    """As in a chat, a line break is kept and HTML is text."""

    elements: ClassVar = {
        **markdown.Markdown.elements,
        "fence": _Code,
        "code_block": _Code,
        "heading_open": _Heading,
        "table_open": _Table,
    }

    def __init__(self, text: str, code_theme: str) -> None:
        super().__init__("", code_theme, hyperlinks=False)
        parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
        self.parsed = parser.disable(["image", "reference"]).parse(harmless(text))
        for token in (child for block in self.parsed for child in block.children or ()):
            token.type = "hardbreak" if token.type == "softbreak" else token.type


class Painter:
    def __init__(self, theme: str, width: int) -> None:
        self._palette = palette = THEMES[theme]
        accented = ("code", "link_url", "item.number", "block_quote", "table.header", "table.border")
        styles = {f"markdown.{name}": palette.accent for name in accented} | {"markdown.code_block": "none"}
        self._console = Console(width=max(width, 20), theme=Theme(styles), force_terminal=True)

    def markdown(self, text: str, style: str = "none") -> list[str]:
        lines = self._lines(Padding(_Message(text, self._palette.code), 0, style=style))
        return lines[1:] if lines and not lines[0] else lines

    def line(self, text: str, style: str = "none") -> list[str]:
        return self._lines(Text(harmless(text), style))

    def buttons(self, buttons: Sequence[Button]) -> list[str]:
        rows = [Text()]
        for button, label in zip(buttons, numbered(buttons), strict=True):
            cell = Text(harmless(label), _BUTTONS.get(button.style, self._palette.accent))
            if rows[-1] and rows[-1].cell_len + cell.cell_len > self._console.width:
                rows.append(Text())
            rows[-1].append(cell).append("  ")
        return [line for row in rows for line in self._lines(row)]

    def _lines(self, renderable: RenderableType) -> list[str]:
        return [self._ansi(line) for line in self._console.render_lines(renderable, pad=False)]

    def _ansi(self, segments: list[Segment]) -> str:
        while segments and not segments[-1].text.strip(" "):
            segments.pop()
        painted = []
        for number, (text, style, _) in enumerate(segments, 1):
            # Again, since an entity such as `&#x202e;` becomes its character only in parsing.
            text = harmless(text.rstrip(" ") if number == len(segments) else text)
            style = style if self._palette.code or not style else style.without_color
            painted.append(style.render(text, color_system=ColorSystem.STANDARD) if style else text)
        return "".join(painted)
